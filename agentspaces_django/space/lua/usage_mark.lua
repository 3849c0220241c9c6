-- Notes how far a reader of the log has come, and drops what every reader has had.
-- Args: reader, position, done (its turn is over)
local SINK_PATIENCE, MOST = 86400000, 5000
call('ZADD', key.usage_readers, 'GT', int(args.position), args.reader)
if args.done then call('DEL', key.chore .. 'usage ' .. args.reader) end

local slowest = tonumber(call('ZRANGE', key.usage_readers, 0, 0, 'WITHSCORES')[2])
local stored = tonumber(call('ZSCORE', key.usage_readers, 'rollups') or 0)
-- A sink that is broken or gone must not fill Redis.
local had = math.min(stored, math.max(slowest, (now - SINK_PATIENCE) * 1000))
local count = math.min(call('ZCOUNT', key.usage, '-inf', int(had)), MOST)
if count > 0 then call('ZREMRANGEBYRANK', key.usage, 0, count - 1) end
return count
