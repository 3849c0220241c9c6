-- Appends a holder's events to its tree's log. They are numbered, so none is appended twice.
-- Args: takes ({id, token, events = {{number, kind, sealed data}, ...}}, ...), keep
-- Returns, for each take: ok, lost or cancelled
--@include records
return for_holders(args.takes, function(take, record)
  for _, event in ipairs(take.events) do
    if event[1] > (record.emitted or 0) then
      record.emitted = event[1]
      record.streamed = record.streamed or event[2] == 'token' or nil
      log_event(take.id, record, event[2], event[3])
    end
  end
  save(take.id, record)
end)
