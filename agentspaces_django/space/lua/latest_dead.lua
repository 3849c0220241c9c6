-- Lists a page of dead letters, latest first.
-- Args: skip, limit, mark (from an earlier call, to leave out those that have failed since; or 0)
-- Returns: {how many there are, a mark, their ids}
local newest = call('ZRANGE', key.dead, -1, -1, 'WITHSCORES')[2]
local mark = args.mark > 0 and args.mark or tonumber(newest or 0)
local count = call('ZCOUNT', key.dead, int(now), int(mark))
local first = call('ZCOUNT', key.dead, '(' .. int(mark), '+inf') + args.skip
local size = math.min(args.limit, count - args.skip)
return {count, mark, size > 0 and call('ZRANGE', key.dead, int(first), int(first + size - 1), 'REV') or {}}
