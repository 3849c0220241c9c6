-- Replaces events of a finished task, and removes others.
-- Args: tree, put ({position, event}, ...), drop (positions), finished (nothing more is due for this tree)
local log = key.events .. args.tree
for _, pair in ipairs(args.put) do
  local at = int(pair[1])
  -- Adding before removing keeps the key, and with it its expiry.
  local old = call('ZRANGE', log, at, at, 'BYSCORE')[1]
  if old and old ~= pair[2] then
    call('ZADD', log, at, pair[2])
    call('ZREM', log, old)
  end
end
for _, at in ipairs(args.drop) do call('ZREMRANGEBYSCORE', log, int(at), int(at)) end
if args.finished and tonumber(call('ZSCORE', key.compactions, args.tree) or 0) <= now then
  call('ZREM', key.compactions, args.tree)
end
return 1
