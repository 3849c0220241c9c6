-- Stores one piece of content.
-- Args: digest, piece, data, life
--@include records
call('HSET', key.media .. args.digest, args.piece, args.data)
keep_at_least(key.media .. args.digest, int(args.life))
return 1
