-- Reads the tallies of some periods. It stops early when the reply is large.
-- Args: periods (milliseconds since the epoch, divided by tallies.lua's PERIOD)
-- Returns: for each period that it read, {"topic agent outcome", count, ...}
local MOST_FIELDS = 10000
local periods, size = {}, 0
for i, period in ipairs(args.periods) do
  periods[i] = call('HGETALL', key.tallies .. int(period))
  size = size + #periods[i] / 2
  if size > MOST_FIELDS then break end
end
return periods
