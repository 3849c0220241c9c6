-- Which of a dead process's tasks pays for the death.
--
-- One that was alone pays. One that was not is excused, but its second death in a row makes it a suspect. A
-- suspect's next run is a trial: for twice as long as it last lived, its process starts few other suspects, and
-- fewer with each death. The only suspect on trial pays. One that outlives its trial is cleared,
-- and gets two pardons for its next: by then, a newcomer that did the killing is a suspect itself.
--
-- `company` is how many suspects its trial may hold, apart from its ancestors. At 0, even those are kept away.
--@include endings
local MOST_DEATHS = 25  -- Counting only those that no one paid for.

-- The ancestors that are on trial in a process. They may be waiting for this task, against a timeout.
local function tried_ancestors(record, trials)
  local found, count = {}, 0
  for _ = 1, 32 do
    if not (record and record.parent) then break end
    if tonumber(call('ZSCORE', trials, record.parent) or 0) >= now then found[record.parent], count = true, count + 1 end
    record = load(record.parent)
  end
  return found, count
end

-- Whether `holder` may start this suspect now. If so, its trial begins.
local function begin_trial(id, record, holder)
  local trials, kin, kin_count = key.trials .. holder, {}, 0
  if record.company > 0 then kin, kin_count = tried_ancestors(record, trials) end
  local others = call('ZCOUNT', trials, int(now), '+inf') - kin_count
  if others >= math.max(record.company, 1) then return false end
  for _, other in ipairs(call('ZRANGE', trials, int(now), '+inf', 'BYSCORE', 'LIMIT', 0, kin_count + 1)) do
    local tried = not kin[other] and load(other)
    if tried and tried.company ~= record.company then return false end
  end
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
  local crowd = tried and found.tried or found.held
  if record.company and not tried then record.strikes, record.company, record.pardons = nil, nil, 2 end
  record.strikes = (record.strikes or 0) + 1
  if record.strikes >= 2 then
    local fewer = math.max(1, math.floor(crowd / 4))
    record.company = tried and math.max(0, math.min(fewer, record.company - 1)) or fewer
    record.trial = 2 * math.max(found.last - record.began, 0) + 1000
  end
  local pardoned = crowd == 1 and found.held > 1 and (record.pardons or 0) > 0
  if pardoned then record.pardons = record.pardons - 1 end
  if pardoned or crowd > 1 and found.tried ~= 1 then record.deaths = (record.deaths or 0) + 1 end
  if (record.deaths or 0) >= MOST_DEATHS then
    record.limit = 0
  elseif pardoned or crowd > 1 then
    record.excused = (record.excused or 0) + 1
    return reopen(id, record, 0)
  end
  spend_attempt(id, record, 'death', 0)
end
