-- Cancels tasks, and names their children for the caller to cancel next.
-- Args: ids, keep
-- Returns: {how many this call cancelled, {child id, ...}}
--@include endings
local cancelled, children = 0, {}
for _, id in ipairs(args.ids) do
  local record = load(id)
  if record and OPEN[record.state] then
    if record.state == 'running' then evict(id, record, 'cancelled') end
    close(id, record, 'cancelled')
    cancelled = cancelled + 1
  elseif record and resent and record.state == 'cancelled' then
    cancelled = cancelled + 1
  end
  for _, child in ipairs(call('SMEMBERS', key.children .. id)) do table.insert(children, child) end
end
return {cancelled, children}
