-- Removes a process that is shutting down. What it still holds goes back without spending an attempt.
-- Args: process, keep
-- Returns: 1 if work remains for another call
--@include endings
local held = key.held .. args.process
for _, id in ipairs(call('HRANDFIELD', held, 200)) do
  local record = load(id)
  if record and record.state == 'running' and record.holder == args.process then
    evict(id, record, 'lost')
    reopen(id, record, 0)
  end
  call('HDEL', held, id)
end
if call('EXISTS', held) == 1 then return 1 end
call('ZREM', key.processes, args.process)
call('HDEL', key.profiles, args.process)
call('HDEL', key.missing, args.process)
return 0
