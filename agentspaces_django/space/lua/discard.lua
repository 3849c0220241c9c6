-- Deletes dead letters.
-- Args: ids
-- Returns, for each id: nil if it was no dead letter, or {the tree whose log still has its events or '',
--          the position of its failure}
--@include records
local SHORT_LOG = 64

local function has_log_to_itself(id, record)
  if record.root or call('ZCARD', key.events .. id) > SHORT_LOG then return false end
  for _, event in ipairs(call('ZRANGE', key.events .. id, 0, -1)) do
    local readable, fields = pcall(cmsgpack.unpack, event)
    if readable and type(fields) == 'table' and fields[2] ~= '' then return false end
  end
  return true
end

local function discard(id, record)
  local tree = record.root or id
  local alone = has_log_to_itself(id, record)
  if alone then
    call('UNLINK', key.events .. id)
    call('ZREM', key.compactions, id)
  end
  if record.blob and call('HEXISTS', key.blob .. record.blob, 'shared') == 0 then
    call('UNLINK', key.blob .. record.blob)
  end
  if record.parent then call('SREM', key.children .. record.parent, id) end
  -- A cancellation that is under way still needs the list of children, and empties it.
  if call('SISMEMBER', key.doomed, id) == 0 then call('UNLINK', key.children .. id) end
  call('ZREM', key.dead, id)
  call('ZREM', key.recent, id)
  call('UNLINK', key.journal .. id, key.calls .. id, key.parts .. id, key.envelope .. id, key.record .. id)
  ring('end:' .. id)
  ring('events:' .. tree)
  return {alone and '' or tree, record.ended or 0}
end

local replies = {}
for i, id in ipairs(args.ids) do
  local record = load(id)
  if record then
    replies[i] = record.state == 'failed' and discard(id, record)
  else
    call('ZREM', key.dead, id)
    replies[i] = resent and {'', 0}
  end
end
return replies
