-- A process's heartbeat. It also fires due timers, carries on cancellations, and takes back the work of the dead.
-- Args: process, profile (when it has changed), reap (false while this process doubts its own view), keep
-- Returns: {1 if the group knew this process, 1 if work remains for another call}
--@include cancellation
--@include deaths
--@include processes
local GRACE, WORK = 1500, 200

local known = call('ZADD', key.processes, int(now), args.process) == 0
if args.profile then
  call('HSET', key.profiles, args.process, args.profile)
else
  known = known and call('HEXISTS', key.profiles, args.process) == 1
end

local work = 0
local function bury(process, last)
  local found = inquest(process, last)
  for _, id in ipairs(call('HRANDFIELD', key.held .. process, WORK - work)) do
    local record = load(id)
    if record and record.state == 'running' and record.holder == process then
      evict(id, record, 'lost')
      judge(id, record, found)
    end
    call('HDEL', key.held .. process, id)
    work = work + 1
  end
  if call('EXISTS', key.held .. process) == 1 then return end
  strike_off(process)
end

local function reap()
  local times = call('HMGET', key.meta, 'reaped', 'calm')
  local since, calm = now - tonumber(times[1] or 0), tonumber(times[2] or 0)
  if since >= 0 and since < 150 then return end
  -- After a gap in which no one reached Redis, every heartbeat is old. They get time to resume.
  if since > 5000 then
    calm = now + 5000
    call('HSET', key.meta, 'calm', int(calm))
    call('DEL', key.missing)
  end
  local beats = call('ZRANGE', key.processes, 0, -1, 'WITHSCORES')
  for i = 1, #beats, 2 do
    local process, last = beats[i], tonumber(beats[i + 1])
    local dead = now - last > SILENCE and now > calm
    if subscribed(process) then
      call('HDEL', key.missing, process)
    else
      call('HSETNX', key.missing, process, int(now))
      dead = dead or now - math.max(last, tonumber(call('HGET', key.missing, process))) >= GRACE
    end
    if dead then bury(process, last) end
    if work >= WORK then return end
  end
  call('HSET', key.meta, 'reaped', int(now))
end

-- Entries that wait for a bidder which no longer stands go to the next.
local function resell()
  for _, member in ipairs(call('SMEMBERS', key.winners)) do
    local topic, queue = string.match(member, '^(%S*) ?(.*)$')
    for _, name in ipairs(standing(topic)[queue] and {} or {queue_key(queue, true), queue_key(queue, false)}) do
      if work >= WORK then return end
      for _, id in ipairs(call('ZRANGE', name, 0, WORK - work - 1)) do
        call('ZREM', name, id)
        local record = load(id)
        if record and record.state == 'queued' then reopen(id, record, 0) end
        work = work + 1
      end
    end
    if call('EXISTS', queue_key(queue, true), queue_key(queue, false)) == 0 then call('SREM', key.winners, member) end
  end
end

if args.reap then reap() end
resell()
for _, id in ipairs(call('ZRANGE', key.timers, '-inf', int(now), 'BYSCORE', 'LIMIT', 0, WORK - work)) do
  local record = load(id)
  if record and OPEN[record.state] then fire(id, record) else call('ZREM', key.timers, id) end
  work = work + 1
end
return {known and 1 or 0, sweep(WORK - work) and 1 or 0}
