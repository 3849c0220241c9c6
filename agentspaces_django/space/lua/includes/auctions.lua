-- An entry under auction has `bids`: {queue, cost (none if it declined), failures}, in order of arrival.
-- It waits in the queue of the best bidder that is standing. If none is, it waits for whichever is back first.
--@include processes
local function fallback(queue)
  return queue .. '~'
end

-- The queues of the bidders that some live process is willing to take work for.
local bidders = {}
local function standing(topic)
  if bidders[topic] then return bidders[topic] end
  local found = {}
  for _, member in ipairs(call('SMEMBERS', key.bidders .. topic)) do
    local queue, process = string.match(member, '^(%S*) ?(.*)$')
    local beat = call('ZSCORE', key.processes, process)
    if not beat then
      call('SREM', key.bidders .. topic, member)
    elseif not found[queue] and now - beat < SILENCE and subscribed(process) then
      found[queue] = true
    end
  end
  bidders[topic] = found
  return found
end

local function lacks_bids(record)
  local answered = {}
  for _, bid in ipairs(record.bids) do answered[bid.queue] = true end
  for queue in pairs(standing(record.topic)) do
    if not answered[queue] then return true end
  end
  return false
end

local function award(record)
  local best, bidding, queues = nil, {}, {}
  for _, bid in ipairs(record.bids) do
    bidding[bid.queue], bidding[fallback(bid.queue)] = true, true
    if bid.cost and standing(record.topic)[bid.queue] then
      if not best or bid.failures < best.failures or bid.failures == best.failures and bid.cost < best.cost then
        best = bid
      end
    end
  end
  for _, name in ipairs(record.queues) do
    if not bidding[name] then table.insert(queues, name) end
  end
  for _, bid in ipairs(record.bids) do
    if bid.cost and not best then table.insert(queues, fallback(bid.queue)) end
    if bid.cost and (not best or bid == best) then ring('won:' .. bid.queue) end
  end
  if best then
    table.insert(queues, best.queue)
    call('SADD', key.winners, record.topic .. ' ' .. best.queue)
  end
  record.queues, record.bidding = queues, nil
end

-- Puts the bidder whose take has just failed behind the others.
local function demote(record)
  for _, bid in ipairs(record.bids or {}) do
    if bid.queue == record.won then bid.failures = bid.failures + 1 end
  end
end
