-- Extends take leases. A lease is never shortened, so a duration of 0 only asks whether the take holds.
-- Args: takes ({id, token, duration}, ...)
-- Returns, for each: ok, lost or cancelled
--@include queues
local replies = {}
for i, take in ipairs(args.takes) do
  local record = load(take.id)
  if holds(record, take.token) then
    record.deadline = math.max(record.deadline, now + take.duration)
    set_timer(take.id, record.deadline)
    save(take.id, record)
    replies[i] = 'ok'
  else
    replies[i] = loss(record)
  end
end
return replies
