-- Finds the callers that have gone.
-- Args: processes
-- Returns: those with no subscription
--@include processes
local gone = {}
for _, process in ipairs(args.processes) do
  if not subscribed(process) then table.insert(gone, process) end
end
return gone
