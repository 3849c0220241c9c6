-- A hold is what Redis knows of a model call in flight, as one MessagePack map:
--   guess     its settlement if its process dies       budgets   {counter, unit, amount held}, ...
--   rate      {provider, slot, tokens} counted for it
-- A settlement is {id, record (sealed), tokens, money}, or only {id} for a call that used nothing.
-- Amounts are text, and Redis adds them, so that they stay exact.
local A_DAY = 86400000

local function keep_hold(process, hold)
  call('HSETNX', key.in_flight .. process, hold.guess.id, cmsgpack.pack(hold))
  call('ZADD', key.meters, int(now), process)
end

local function is_settled(process, id)
  return call('SISMEMBER', key.settled .. process, id) == 1
end

local function free(hold, settlement)
  for _, budget in ipairs(hold.budgets or {}) do
    local counter, unit, held = key.budget .. budget[1], budget[2], budget[3]
    if call('EXISTS', counter) == 1 then
      if held ~= '0' then call('HINCRBY', counter, 'held', '-' .. held) end
      call('HINCRBY', counter, 'spent', settlement[unit] or '0')
    end
  end
  if hold.rate then
    local window, field = key.rate .. hold.rate[1], 't' .. hold.rate[2]
    if call('HEXISTS', window, field) == 1 then
      call('HINCRBY', window, field, int(tonumber(settlement.tokens or 0) - hold.rate[3]))
    end
  end
end

local function settle(process, settlement)
  if call('SADD', key.settled .. process, settlement.id) == 1 then
    if settlement.record then call('ZADD', key.usage, int(next_position()), settlement.record) end
    local packed = call('HGET', key.in_flight .. process, settlement.id)
    if not packed then return end
    free(cmsgpack.unpack(packed), settlement)
  end
  call('HDEL', key.in_flight .. process, settlement.id)
  if call('EXISTS', key.in_flight .. process) == 0 then
    call('ZREM', key.meters, process)
    call('HDEL', key.meters_missing, process)
  end
end

-- Settles the calls of dead processes by their guesses. A process must look dead twice, some time apart,
-- as after a restart of Redis they all do for a moment.
local function settle_for_the_dead()
  local QUIET, SILENT, GRACE, work = 1500, 25000, 1500, 200
  local quiet = call('ZRANGE', key.meters, '-inf', int(now - QUIET), 'BYSCORE', 'LIMIT', 0, 50, 'WITHSCORES')
  for i = 1, #quiet, 2 do
    local process = quiet[i]
    if now - quiet[i + 1] > SILENT or call('PUBSUB', 'SHARDNUMSUB', key.channel .. process)[2] == 0 then
      call('HSETNX', key.meters_missing, process, int(now))
      if now - call('HGET', key.meters_missing, process) >= GRACE then
        for _, id in ipairs(call('HRANDFIELD', key.in_flight .. process, work)) do
          settle(process, cmsgpack.unpack(call('HGET', key.in_flight .. process, id)).guess)
          work = work - 1
        end
        call('PEXPIRE', key.settled .. process, A_DAY)
        if work == 0 then return end
      end
    end
  end
end
