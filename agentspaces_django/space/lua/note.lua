-- Writes to the journals of takes that still hold.
-- Args: takes ({id, token, values = {field = sealed value, ...}}, ...)
-- Returns, for each take: ok, lost or cancelled
--@include records
local replies = {}
for i, take in ipairs(args.takes) do
  local record = load(take.id)
  if holds(record, take.token) then
    for field, value in pairs(take.values) do call('HSET', key.journal .. take.id, field, value) end
    if not record.journaled then
      record.journaled = true
      save(take.id, record)
    end
    replies[i] = 'ok'
  else
    replies[i] = loss(record)
  end
end
return replies
