-- Cancels a task and the first of its descendants. With no id, it carries on with those.
-- Args: id, keep
-- Returns: {1 if this cancelled the task, 1 if work remains for another call}
--@include cancellation
local record = args.id and load(args.id)
local repeated = record and resent and record.state == 'cancelled'
local cancelled = record and cancel(args.id, record) or repeated
return {cancelled and 1 or 0, sweep(200) and 1 or 0}
