-- Reads a reducer's state for one key.
-- Args: state
-- Returns: {its entry's id or nil, its envelope or nil}
return call('HMGET', key.state .. args.state, 'id', 'envelope')
