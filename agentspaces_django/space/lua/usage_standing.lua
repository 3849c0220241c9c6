-- Reads budgets' counters and the parked tasks. It changes nothing.
-- Args: counters, limit (of tasks)
-- Returns: {{spent, held} for each counter, how many tasks are parked, the ids of the earliest}
local counts = {}
for i, counter in ipairs(args.counters) do counts[i] = call('HMGET', key.budget .. counter, 'spent', 'held') end
return {counts, call('ZCARD', key.parked), call('ZRANGE', key.parked, 0, args.limit - 1)}
