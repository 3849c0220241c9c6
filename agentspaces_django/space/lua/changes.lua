-- Strikes off the conversations whose rows are written, and describes the next that have changed.
-- Args: written ({conversation, version}, ...), after (a version), limit, life
-- Returns: {{conversation, version, ms to live, about or nil, first, last, size, created, updated}, ...}
--@include records
--@include conversations
for _, each in ipairs(args.written) do
  if tonumber(call('ZSCORE', key.changes, each[1])) == each[2] then
    call('ZREM', key.changes, each[1])
  else
    mark_changed(each[1])  -- The row may have been written over a newer one.
    keep_at_least(key.changes, int(args.life))
  end
end
local rows, after = {}, '(' .. int(args.after)
local changed = call('ZRANGE', key.changes, after, '+inf', 'BYSCORE', 'LIMIT', 0, args.limit, 'WITHSCORES')
for i = 1, #changed, 2 do
  local name = key.conversation .. changed[i]
  local fields = call('HMGET', name, 'about', 'first', 'last', 'size', 'created', 'updated')
  table.insert(rows, {changed[i], tonumber(changed[i + 1]), call('PTTL', name), unpack(fields)})
end
return rows
