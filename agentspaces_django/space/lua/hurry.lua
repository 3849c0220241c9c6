-- For tests: wakes the gatherings of some topics now, in place of a wait.
-- Args: topics, due (also those that wait for their deadline, which then counts as passed), keep
-- Returns: how many it woke
--@include endings
local woken = 0
for _, topic in ipairs(args.topics) do
  for _, id in ipairs(call('ZRANGE', key.log .. topic, 0, -1)) do
    local record = load(id)
    local gathers = record and record.gathers
    if gathers and gathers.asleep then
      local waits_out = tonumber(call('ZSCORE', key.timers, id)) >= gathers.due
      if not waits_out or args.due and not gathers.rolling then
        if waits_out then gathers.due = now end
        if gathers.quiet then gathers.due = now + gathers.rolling - gathers.quiet end
        reopen(id, record, 0)
        woken = woken + 1
      end
    end
  end
end
return woken
