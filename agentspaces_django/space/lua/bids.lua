-- Reads auctions for the console.
-- Args: ids, recent (how many of the latest endings to look among as well), limit (of those), topics
-- Returns: {{{id, {{queue, cost or '', failures, 1 if the entry waits in that queue}, ...}}, ...},
--           the queues of the bidders that are standing in `topics`}
--@include records
--@include auctions
local MOST_BIDS = 50
local function listed(value) return type(value) == 'table' and value or {} end

local rows = {}
local function add(id)
  local record = load(id)
  if not (record and type(record.bids) == 'table') then return end
  local awarded, bids = {}, {}
  for _, name in ipairs(record.state == 'queued' and listed(record.queues) or {}) do awarded[name] = 1 end
  for _, bid in ipairs(record.bids) do
    if type(bid) == 'table' and type(bid.queue) == 'string' and #bids < MOST_BIDS then
      local cost = type(bid.cost) == 'number' and tostring(bid.cost) or ''
      table.insert(bids, {bid.queue, cost, tonumber(bid.failures) or 0, awarded[bid.queue] or 0})
    end
  end
  table.insert(rows, {id, bids})
end

for _, id in ipairs(args.ids) do add(id) end
local most = #rows + args.limit
for _, id in ipairs(args.recent > 0 and call('ZREVRANGE', key.recent, 0, args.recent - 1) or {}) do
  if #rows == most then break end
  -- Most endings are no auctions, and unpacking each would take several times as long.
  if string.find(call('GET', key.record .. id) or '', '\164bids', 1, true) then add(id) end
end
local queues = {}
for _, topic in ipairs(args.topics) do
  for queue in pairs(standing(topic)) do table.insert(queues, queue) end
end
return {rows, queues}
