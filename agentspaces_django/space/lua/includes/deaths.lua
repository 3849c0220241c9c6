-- Which of a dead process's tasks pays for the death.
--
-- One that was alone pays. One that was not is excused, but its second death in a row makes it a suspect. A
-- suspect's next run is a trial: for twice as long as it last lived, its process starts few other suspects, and
-- fewer with each death. The only suspect on trial pays. One that outlives its trial is cleared.
--@include endings
local MOST_DEATHS = 25

-- Whether `holder` may start this suspect now. If so, its trial begins.
local function begin_trial(id, record, holder)
  local trials = key.trials .. holder
  if record.parent then call('ZREM', trials, record.parent) end  -- It may be waiting for this one.
  local others = call('ZRANGE', trials, int(now), '+inf', 'BYSCORE')
  local first = others[1] and load(others[1])
  if first and (first.company ~= record.company or #others >= record.company) then return false end
  call('ZADD', trials, int(now + record.trial), id)
  return true
end

-- How many tasks a process held when it was `last` heard of, and how many were on trial. Counted once,
-- as its burial may take several calls.
local function inquest(process, last)
  local held, tried = call('HLEN', key.held .. process), call('ZCOUNT', key.trials .. process, int(last), '+inf')
  call('HSETNX', key.inquests, process, cmsgpack.pack({held = held, tried = tried, last = last}))
  return cmsgpack.unpack(call('HGET', key.inquests, process))
end

local function judge(id, record, found)
  local tried = record.company and tonumber(call('ZSCORE', key.trials .. record.holder, id) or 0) >= found.last
  if record.company and not tried then record.strikes, record.company = nil, nil end
  record.strikes, record.deaths = (record.strikes or 0) + 1, (record.deaths or 0) + 1
  if record.strikes >= 2 then
    record.company = math.max(1, math.floor((tried and found.tried or found.held) / 4))
    record.trial = 2 * math.max(found.last - record.began, 0) + 1000
  end
  if record.deaths >= MOST_DEATHS then
    record.limit = 0
  elseif (tried and found.tried or found.held) > 1 then
    record.excused = (record.excused or 0) + 1
    return reopen(id, record, 0)
  end
  spend_attempt(id, record, 'death', 0)
end
