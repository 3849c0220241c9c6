-- Gives the group's housekeeping to one process per interval.
-- Args: interval
-- Returns: nil when it is not this caller's turn, or the trees whose tokens are due for compaction
if not call('SET', key.chore .. 'housekeeping', '', 'NX', 'PX', args.interval) then return false end
call('ZREMRANGEBYSCORE', key.dead, '-inf', int(now))
return call('ZRANGE', key.compactions, '-inf', int(now), 'BYSCORE', 'LIMIT', 0, 1000)
