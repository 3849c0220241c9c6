-- Sums the tallies into counts that only rise. Past periods are added once, to a hash that outlives them.
-- Args: keep
-- Returns: nil if work remains for another call, or {{"topic agent outcome", count, ...} of past periods,
--          the same of the current one}
--@include tallies
local MOST_FIELDS = 5000
local current = math.floor(now / PERIOD)
local period = math.max(tonumber(call('HGET', key.totals, 'next') or 0), current - HISTORY / PERIOD)
local work = 0
while period < current and work < MOST_FIELDS do
  local flat = call('HGETALL', key.tallies .. int(period))
  for i = 1, #flat, 2 do call('HINCRBY', key.totals, flat[i], flat[i + 1]) end
  period, work = period + 1, work + #flat / 2
end
call('HSET', key.totals, 'next', int(period))
call('PEXPIRE', key.totals, int(args.keep.results))
if period < current then return false end
return {call('HGETALL', key.totals), call('HGETALL', key.tallies .. int(period))}
