-- Lists the oldest, or the newest, unfinished entries of a few topics.
-- Args: topics, limit, newest
-- Returns: ids, in that order
local found = {}
for _, topic in ipairs(args.topics) do
  local page = call(args.newest and 'ZREVRANGE' or 'ZRANGE', key.log .. topic, 0, args.limit - 1, 'WITHSCORES')
  for i = 1, #page, 2 do table.insert(found, {page[i], page[i + 1] * (args.newest and -1 or 1)}) end
end
table.sort(found, function(a, b) return a[2] < b[2] end)
local ids = {}
for i = 1, math.min(#found, args.limit) do ids[i] = found[i][1] end
return ids
