-- Extends take leases. A lease is never shortened, so a duration of 0 only asks whether the take holds.
-- Args: takes ({id, token, duration}, ...)
-- Returns, for each: ok, lost or cancelled
--@include queues
return for_holders(args.takes, function(take, record)
  record.deadline = math.max(record.deadline, now + take.duration)
  set_timer(take.id, record.deadline)
  save(take.id, record)
end)
