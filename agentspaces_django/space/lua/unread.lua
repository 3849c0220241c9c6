-- Counts what reactions have yet to read.
-- Args: readers ({feed, lane}, ...)
-- Returns, for each: {items past its cursor, the first's position or 0}. A retired lane has no cursor
local counts = {}
for i, reader in ipairs(args.readers) do
  local feed, cursor = key.feed .. reader[1], call('ZSCORE', key.readers .. reader[1], reader[2])
  local size = cursor and call('ZCOUNT', feed, '(' .. cursor, '+inf') or 0
  counts[i] = {size, size > 0 and tonumber(call('ZRANGE', feed, -size, -size, 'WITHSCORES')[2]) or 0}
end
return counts
