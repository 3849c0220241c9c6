-- Keeps stored content for `life` more, if all of it is there.
-- Args: digest, pieces (how many it has), room (bytes that must fit; false for a reply, which always may), life
-- Returns: kept, absent, or full when it is absent and would not fit
--@include records
--@include memory
local name = key.media .. args.digest
if call('HLEN', name) < args.pieces then return args.room and nearly_full(args.room) and 'full' or 'absent' end
keep_at_least(name, int(args.life))
return 'kept'
