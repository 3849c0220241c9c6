-- Stores one piece of a large payload. It lapses in an hour unless an entry comes to own it.
-- Args: blob, piece, data, room (bytes that must fit; absent for a result, which always may)
-- Returns: 1, or 0 when Redis is nearly full
--@include memory
if args.room and nearly_full(args.room) then return 0 end
local new = call('EXISTS', key.blob .. args.blob) == 0
call('HSET', key.blob .. args.blob, args.piece, args.data)
if new then call('PEXPIRE', key.blob .. args.blob, '3600000') end
return 1
