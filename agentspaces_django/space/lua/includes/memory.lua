-- Scripts may write past maxmemory, so that work can always finish. New work stops at 90% of it.
local function info(section, field)
  local text = redis.pcall('INFO', section)
  return type(text) == 'string' and string.match(text, '\n' .. field .. ':([^\r]*)') or nil
end

-- INFO is slow, so a small write trusts a finding of plenty of room for 100 ms.
local function nearly_full(incoming)
  if incoming < 16384 and call('EXISTS', key.chore .. 'memory') == 1 then return false end
  local limit = tonumber(info('memory', 'maxmemory') or 0)
  local share = limit > 0 and (info('memory', 'used_memory') + incoming) / limit or 0
  if share < 0.5 then call('SET', key.chore .. 'memory', '', 'PX', '100') end
  return share > 0.9
end
