-- Counts what waits.
-- Args: queues ({name, the topic if a filter fills it from that topic's log, or ''}, ...)
-- Returns, for each: {claimable entries, the first's position or 0, entries that its filter has yet to see}
--@include queues
local counts = {}
for i, queue in ipairs(args.queues) do
  local name, topic, size, first, unsifted = queue[1], queue[2], 0, nil, 0
  for _, nested in ipairs({false, true}) do
    local head = call('ZRANGE', queue_key(name, nested), 0, 0, 'WITHSCORES')[2]
    if head then
      size = size + call('ZCARD', queue_key(name, nested))
      first = math.min(first or math.huge, tonumber(head))
    end
  end
  if topic ~= '' then
    unsifted = call('ZCOUNT', key.log .. topic, '(' .. (call('GET', key.cursor .. name) or '0'), '+inf')
  end
  counts[i] = {size, first or 0, unsifted}
end
return counts
