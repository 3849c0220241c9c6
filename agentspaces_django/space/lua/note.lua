-- Writes to the journals of takes that still hold.
-- Args: takes ({id, token, values = {field = sealed value, ...}}, ...)
-- Returns, for each take: ok, lost or cancelled
--@include records
return for_holders(args.takes, function(take, record)
  for field, value in pairs(take.values) do call('HSET', key.journal .. take.id, field, value) end
  if not record.journaled then
    record.journaled = true
    save(take.id, record)
  end
end)
