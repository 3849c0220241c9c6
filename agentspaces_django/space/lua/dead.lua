-- Lists a page of dead letters, oldest first.
-- Args: skip, limit
-- Returns: their ids
return call('ZRANGE', key.dead, int(now), '+inf', 'BYSCORE', 'LIMIT', args.skip, args.limit)
