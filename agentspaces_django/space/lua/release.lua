-- Ends takes without a result.
-- Args: takes ({id, token, verdict, delay, error, forget (journal keys)}, ...), keep. The verdict is
--       return (no attempt is spent), park (the same, but it waits for a budget, and `error` says which),
--       gather (a gathering sleeps again, having looked at `seen` parts), retry (an attempt is spent, and the
--       last makes a dead letter) or fail (a dead letter now)
-- Returns, for each take: ok, lost or cancelled
--@include gatherings
local function release(take)
  local record = load(take.id)
  if not holds(record, take.token) then
    return resent and record and record.state ~= 'running' and record.token == take.token and 'ok' or loss(record)
  end
  record.error = take.error or record.error
  record.strikes, record.company = nil, nil  -- It did not kill its process.
  for _, field in ipairs(take.forget) do call('HDEL', key.journal .. take.id, field) end
  if record.cause == 'parked' then record.cause = 'returned' end
  if take.verdict == 'gather' then
    local gathers = record.gathers
    local news = gathers.count > take.seen
    record.spent, gathers.seen = nil, take.seen
    if gathers.rolling and gathers.due <= now and not news then
      dissolve(take.id, record)
    else
      sleep(take.id, record, news)
    end
  elseif take.verdict == 'return' then
    reopen(take.id, record, take.delay, 'returned')
  elseif take.verdict == 'park' then
    record.cause = 'parked'
    call('ZADD', key.parked, int(now), take.id)
    reopen(take.id, record, take.delay, 'parked')
  else
    if take.verdict == 'fail' then record.limit = 0 end
    spend_attempt(take.id, record, 'error', take.delay)
  end
  return 'ok'
end

local replies = {}
for i, take in ipairs(args.takes) do replies[i] = release(take) end
return replies
