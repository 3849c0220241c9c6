-- Runs dead letters again.
-- Args: ids, fresh (their journals, and a root's count of calls, are deleted), keep
-- Returns, for each id: 1 if it was a dead letter whose write lease has not run out
--@include revival
local replies = {}
for i, id in ipairs(args.ids) do
  local record = load(id)
  local dead = record and record.state == 'failed' and (record.expires or math.huge) > now
  if dead then
    if args.fresh then call('UNLINK', key.journal .. id, key.calls .. id) end
    revive(id, record)
  end
  replies[i] = (dead or record and resent and record.revived) and 1 or 0
end
return replies
