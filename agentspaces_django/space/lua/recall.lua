-- Reads one field of a journal, for its holder. Anyone else would take a deleted journal for an empty one.
-- Args: id, token, field
-- Returns: {ok, lost or cancelled, the value or nil}
--@include records
local record = load(args.id)
if not holds(record, args.token) then return {loss(record), false} end
return {'ok', call('HGET', key.journal .. args.id, args.field)}
