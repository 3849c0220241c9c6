-- What happens to an entry when its time comes.
--@include endings

-- Whether a handler that still runs wants this entry, or has yet to look at it.
local function wanted(record)
  if record.closes then return true end
  local recent = call('ZRANGE', key.lanes .. record.topic, int(now - args.keep.lanes), '+inf', 'BYSCORE')
  for _, member in ipairs(recent) do
    local lane, sifted = string.match(member, '^(%S+) (%S*)$')
    if lane ~= record.echo then
      if sifted == '' or tonumber(call('GET', key.cursor .. sifted) or 0) < record.position then return true end
      for _, name in ipairs(record.queues) do
        if name == sifted then return true end
      end
    end
  end
  return false
end

local function fire(id, record)
  if record.state == 'running' then
    evict(id, record, 'lost')
    spend_attempt(id, record, 'lease', 0)
  elseif record.state == 'delayed' then
    reopen(id, record, 0)
  elseif record.expires then
    close(id, record, 'expired')
  elseif wanted(record) then
    record.review = now + kept(record)
    set_timer(id, record.review)
    save(id, record)
  elseif record.runs then
    close(id, record, 'expired')
  else
    announce('expired', id, record)
    withdraw(id, record, 0)
  end
end
