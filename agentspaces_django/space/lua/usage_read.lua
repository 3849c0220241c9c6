-- Reads a page of the log of model calls.
-- Args: after (a position), limit
-- Returns: {record, position, ...}
return call('ZRANGE', key.usage, '(' .. int(args.after), '+inf', 'BYSCORE', 'LIMIT', 0, args.limit, 'WITHSCORES')
