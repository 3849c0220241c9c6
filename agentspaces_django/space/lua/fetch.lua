-- Reads one piece of a large payload.
-- Args: blob, piece
-- Returns: the piece, or nil
return call('HGET', key.blob .. args.blob, args.piece)
