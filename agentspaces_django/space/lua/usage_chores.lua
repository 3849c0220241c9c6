-- Settles for the dead, wakes parked tasks if the budgets have changed, and gives out turns to read the log.
-- Args: readers, budgets (a fingerprint of them), keep
-- Returns: nil if more tasks are to be woken, or {reader, its position} for each that has calls to read and is now this caller's
--@include endings
--@include metering
local TURN, WORK, SPREAD = 30000, 200, 3000
settle_for_the_dead()

if call('HGET', key.meta, 'budgets') ~= args.budgets then
  call('HSET', key.meta, 'budgets', args.budgets, 'rebudgeted', int(now))
end
local function parked(id)
  local record = load(id)
  return record and record.state == 'delayed' and record.cause == 'parked' and record
end
-- A second round wakes those parked by a process that had not yet heard of the change.
local changed = tonumber(call('HGET', key.meta, 'rebudgeted'))
local before = now > changed + SPREAD and changed + SPREAD or changed
local waking = call('ZRANGE', key.parked, '-inf', int(before), 'BYSCORE', 'LIMIT', 0, WORK)
for _, id in ipairs(waking) do
  local record = parked(id)
  if record then reopen(id, record, 0) end
  call('ZREM', key.parked, id)
end
if #waking == WORK then return false end
for _, id in ipairs(call('ZRANDMEMBER', key.parked, 50)) do
  if not parked(id) then call('ZREM', key.parked, id) end
end

local turns, newest = {}, call('ZRANGE', key.usage, -1, -1, 'WITHSCORES')[2]
for _, reader in ipairs(args.readers) do
  if newest or reader ~= 'rollups' then call('ZADD', key.usage_readers, 'NX', 0, reader) end
  local read = tonumber(call('ZSCORE', key.usage_readers, reader))
  if newest and tonumber(newest) > read and call('SET', key.chore .. 'usage ' .. reader, '', 'NX', 'PX', TURN) then
    table.insert(turns, {reader, read})
  end
end
-- A sink that no worker has had for a day no longer keeps calls in the log.
for _, reader in ipairs(args.readers) do call('SET', key.chore .. 'reads ' .. reader, '', 'PX', A_DAY) end
for _, reader in ipairs(call('ZRANGE', key.usage_readers, 0, 50)) do
  if call('EXISTS', key.chore .. 'reads ' .. reader) == 0 then call('ZREM', key.usage_readers, reader) end
end
call('PEXPIRE', key.usage_readers, A_DAY)
return turns
