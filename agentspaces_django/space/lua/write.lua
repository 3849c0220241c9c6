-- Writes entries. One whose id exists is left as it is.
-- Args: entries (see `place`; also token when the parent's take must still hold, and quota when it counts
--       towards its tree's limit, and awaited when `waiter`, or a mailbox, is to hear of its end), waiter,
--       cancelled (they end as they arrive), keep
-- Returns, for each entry: new, exists, conflict (same key, other input), quota, full, lost or cancelled;
--          for a part also late, second or crowded
--@include revival
--@include gatherings
--@include memory
local full = nearly_full(#ARGV[1])

local function write(entry)
  local parent = entry.parent and load(entry.parent)
  if entry.token and not holds(parent, entry.token) then return loss(parent) end
  local existing = load(entry.id)
  if existing then
    if existing.digest ~= entry.digest then return 'conflict' end
    -- A retried task that asks again for a child which had failed retries that too.
    if existing.ended and existing.ended < (parent and parent.revived or 0) then revive(entry.id, existing) end
    return 'exists'
  end
  if full then return 'full' end
  if entry.into then return attach(entry) end
  if entry.quota then
    if call('INCR', key.calls .. entry.root) > entry.quota then return 'quota' end
    call('PEXPIRE', key.calls .. entry.root, int(args.keep.results))
  end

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
  if args.cancelled or entry.owed and parent and parent.doomed then
    close(entry.id, record, 'cancelled')
  end
  if entry.awaited then arm('end:' .. entry.id, entry.awaited == true and args.waiter or entry.awaited) end
  return 'new'
end

local replies = {}
for i, entry in ipairs(args.entries) do replies[i] = write(entry) end
return replies
