-- Writes entries. One whose id exists is left as it is.
-- Args: entries (see `place`; also parent, and token when the parent's take must still hold), waiter,
--       cancelled (they end as they arrive), keep
-- Returns, for each entry: new, exists, conflict (same key, other input), full, lost or cancelled
--@include endings
--@include memory
local full = nearly_full(#ARGV[1])

local function write(entry)
  local existing = load(entry.id)
  if existing then return existing.digest == entry.digest and 'exists' or 'conflict' end
  local parent = entry.parent and load(entry.parent)
  if entry.token and not holds(parent, entry.token) then return loss(parent) end
  if full then return 'full' end

  if parent and entry.owed then
    call('SADD', key.children .. entry.parent, entry.id)
    if not OPEN[parent.state] then
      keep_at_least(key.children .. entry.parent, int(args.keep.results))
    elseif not parent.parent_of then
      parent.parent_of = true
      save(entry.parent, parent)
    end
    log_event(entry.parent, parent, 'child', entry.id)
  end
  local record = place(entry)
  if args.cancelled then close(entry.id, record, 'cancelled') end
  if entry.awaited then arm('end:' .. entry.id, args.waiter) end
  return 'new'
end

local replies = {}
for i, entry in ipairs(args.entries) do replies[i] = write(entry) end
return replies
