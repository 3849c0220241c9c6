-- A large payload may have several holders: its entry, feeds, gatherings, a reducer. Beside its pieces it has
--   pins   how many hold it      until   how long former holders need it      shared   it has had several
local function pin(blob)
  if not blob then return end
  if call('HINCRBY', key.blob .. blob, 'pins', 1) > 1 then call('HSET', key.blob .. blob, 'shared', 1) end
  call('PERSIST', key.blob .. blob)
end

-- Deletes one that was stored for an entry which turned out not to be wanted, as a rival had written it.
local function abandon(blob)
  if blob and call('HEXISTS', key.blob .. blob, 'pins') == 0 then call('UNLINK', key.blob .. blob) end
end

local function unpin(blob, duration)
  if not blob then return end
  local name = key.blob .. blob
  local last = int(math.max(now + duration, tonumber(call('HGET', name, 'until') or 0)))
  call('HSET', name, 'until', last)
  if call('HINCRBY', name, 'pins', -1) <= 0 then call('PEXPIREAT', name, last) end
end
