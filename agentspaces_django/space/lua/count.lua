-- Counts what waits.
-- Args: lanes (for each, its queues)
-- Returns: {dead letters, {claimable entries of each lane, ...}}
--@include queues
local backlogs = {}
for i, queues in ipairs(args.lanes) do
  backlogs[i] = 0
  for _, name in ipairs(queues) do
    backlogs[i] = backlogs[i] + call('ZCARD', queue_key(name, false)) + call('ZCARD', queue_key(name, true))
  end
end
return {call('ZCOUNT', key.dead, int(now), '+inf'), backlogs}
