-- Makes room for a model call in every budget and in its provider's rate, or in none of them.
-- Args: process, guess (see metering.lua), budgets ({counter, unit, limit, least, most, life, used}, ...),
--       rate ({provider, rpm, tpm, tokens, window}). `used` starts a counter that does not exist yet
-- Returns: {'ok', 0}; {'unknown', 'spent' or 'held', the budget's index from 0}; or {'throttled', how long}
--@include metering
local SLOTS = 60
local id, rate = args.guess.id, args.rate
if call('HEXISTS', key.in_flight .. args.process, id) == 1 or is_settled(args.process, id) then
  return {'ok', 0}
end

local crowded
for i, budget in ipairs(args.budgets) do
  local counter = key.budget .. budget.counter
  if budget.used then call('HSETNX', counter, 'spent', budget.used) end
  if call('PEXPIRE', counter, int(budget.life)) == 0 then return {'unknown', i - 1} end
  local counts = call('HMGET', counter, 'spent', 'held')
  local left, held = budget.limit - counts[1], tonumber(counts[2] or 0)
  if tonumber(budget.least) > math.max(left, 0) then return {'spent', i - 1} end
  -- A call that names no limit for its reply may have the last of a budget, but only by itself.
  if held > 0 and budget.most ~= '0' and held + budget.most > left then crowded = crowded or i end
end
if crowded then
  settle_for_the_dead()
  return {'held', crowded - 1}
end

local hold = {guess = args.guess, budgets = {}}
if rate then
  -- The slot in which the window begins counts whole, so no span of that length holds too much.
  local window, width = key.rate .. rate.provider, rate.window / SLOTS
  local slot, used, sums = math.floor(now / width), {}, {r = 0, t = 0}
  local fields = call('HGETALL', window)
  for i = 1, #fields, 2 do
    local kind, count = string.sub(fields[i], 1, 1), tonumber(fields[i + 1])
    if tonumber(string.sub(fields[i], 2)) < slot - SLOTS then
      call('HDEL', window, fields[i])
    else
      used[fields[i]], sums[kind] = count, sums[kind] + count
    end
  end
  -- A call that is larger than TPM goes when the window is empty.
  local function fits()
    return (rate.rpm == 0 or sums.r < rate.rpm)
      and (rate.tpm == 0 or sums.t <= 0 or sums.t + rate.tokens <= rate.tpm)
  end
  if not fits() then
    local leaving = slot - SLOTS
    repeat
      sums.r, sums.t = sums.r - (used['r' .. int(leaving)] or 0), sums.t - (used['t' .. int(leaving)] or 0)
      leaving = leaving + 1
    until fits() or leaving > slot
    return {'throttled', math.ceil((leaving + SLOTS) * width - now)}
  end
  call('HINCRBY', window, 'r' .. int(slot), 1)
  call('HINCRBY', window, 't' .. int(slot), int(rate.tokens))
  call('PEXPIRE', window, int(2 * rate.window))
  hold.rate = {rate.provider, int(slot), rate.tokens}
end

for i, budget in ipairs(args.budgets) do
  call('HINCRBY', key.budget .. budget.counter, 'held', budget.most)
  hold.budgets[i] = {budget.counter, budget.unit, budget.most}
end
keep_hold(args.process, hold)
call('HDEL', key.meters_missing, args.process)
return {'ok', 0}
