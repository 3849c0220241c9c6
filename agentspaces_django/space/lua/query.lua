-- Finds the task that answers a query: one that is under way, one whose answer is fresh, or else a new one.
-- Args: query (a digest), asset, entry (see `place`), life (how long the task can matter),
--       freshness, keep
-- Returns: {task id}, followed by the id and envelope of its answer if it has one; or nil if Redis is full
--@include queues
--@include memory
local pointer = key.query .. args.query
if resent and load(args.entry.id) then return {args.entry.id} end

local id = call('GET', pointer)
local record = id and load(id)
if record and record.position > tonumber(call('HGET', key.outdated, args.asset) or 0) then
  if OPEN[record.state] and (record.state == 'running' or (record.expires or math.huge) > now) then
    call('PEXPIRE', pointer, int(args.life))
    return {id}
  end
  local age = (record.keep or args.keep.results) - call('PTTL', key.record .. id)
  if record.state == 'done' and math.max(age, 0) < args.freshness then
    local answer = record.answers[1] and call('GET', key.envelope .. record.answers[1])
    if answer then return {id, record.answers[1], answer} end
  end
end

if nearly_full(#ARGV[1]) then return false end
place(args.entry)
call('SET', pointer, args.entry.id, 'PX', int(args.life))
return {args.entry.id}
