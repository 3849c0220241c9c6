-- Runs dead letters again.
-- Args: ids, fresh (their journals are deleted), keep
-- Returns, for each id: 1 if it was a dead letter
--@include revival
local replies = {}
for i, id in ipairs(args.ids) do
  local record = load(id)
  local dead = record and record.state == 'failed'
  if dead then
    if args.fresh then call('UNLINK', key.journal .. id) end
    revive(id, record)
  end
  replies[i] = (dead or record and resent and record.revived) and 1 or 0
end
return replies
