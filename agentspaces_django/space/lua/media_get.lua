-- Reads one piece of stored content.
-- Args: digest, piece
-- Returns: the piece, or nil
return call('HGET', key.media .. args.digest, args.piece)
