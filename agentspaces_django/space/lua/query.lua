-- Finds the task that answers a query: one that is under way, one whose answer is fresh, or else a new one.
-- Args: query (a digest), asset, entry (see `place`; also quota, if it counts towards the limit of `tree`),
--       life (how long the task can matter), freshness, asker and tree (if a handler asks), keep
-- Returns: {task id}, followed by the id and envelope of its answer if it has one; or else quota or full
--@include queues
--@include memory
local pointer = key.query .. args.query
if resent and load(args.entry.id) then return {args.entry.id} end

if args.entry.quota then
  if call('INCRBY', key.calls .. args.tree, resent and 0 or 1) > args.entry.quota then return 'quota' end
  call('PEXPIRE', key.calls .. args.tree, int(args.keep.results))
end

-- A query that a handler waits for stands among the child tasks, which a draining or crowded worker still takes.
-- It is in no set of children, so no cancellation reaches it.
local function adopt(id, record)
  local queued = record.state == 'queued'
  if queued then dequeue(id, record) end
  record.parent = args.asker
  if queued then enqueue(id, record) end
  save(id, record)
end

local id = call('GET', pointer)
local record = id and load(id)
if record and record.position > tonumber(call('HGET', key.outdated, args.asset) or 0) then
  if OPEN[record.state] and (record.state == 'running' or (record.expires or math.huge) > now) then
    if args.asker and not record.parent then adopt(id, record) end
    call('PEXPIRE', pointer, int(args.life))
    return {id}
  end
  local age = (record.keep or args.keep.results) - call('PTTL', key.record .. id)
  if record.state == 'done' and math.max(age, 0) < args.freshness then
    local answer = record.answers[1] and call('GET', key.envelope .. record.answers[1])
    if answer then return {id, record.answers[1], answer} end
  end
end

if nearly_full(#ARGV[1]) then return 'full' end
args.entry.parent = args.asker
record = place(args.entry)
record.asset = args.asset
save(args.entry.id, record)
call('SET', pointer, args.entry.id, 'PX', int(args.life))
return {args.entry.id}
