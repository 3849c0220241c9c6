-- Removes a process that is shutting down. What it still holds goes back without spending an attempt.
-- Args: process, keep
-- Returns: 1 if work remains for another call
--@include endings
--@include processes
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
strike_off(args.process)
return 0
