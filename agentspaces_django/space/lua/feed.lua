-- Reads what a reaction has yet to see in its feeds, oldest first.
-- Args: feeds, lane, limit, waiter (woken by the next item, when this page is the last)
-- Returns: {1 if there may be more, {{position, index of its feed, item}, ...}}
local rows, horizon = {}, math.huge
for index, feed in ipairs(args.feeds) do
  -- Without a cursor, Redis has lost the group's data. The lane reads again once its worker has rejoined.
  local after, size, count = call('ZSCORE', key.readers .. feed, args.lane), 0, 0
  while after do
    local page = call('ZRANGE', key.feed .. feed, '(' .. after, '+inf', 'BYSCORE', 'LIMIT', 0, 16, 'WITHSCORES')
    for i = 1, #page, 2 do
      table.insert(rows, {tonumber(page[i + 1]), index, page[i]})
      size, count = size + #page[i], count + 1
    end
    after = #page == 32 and page[32]
    if after and (count >= args.limit or size > BUDGET / #args.feeds) then
      horizon, after = math.min(horizon, tonumber(after)), nil
    end
  end
end
if #args.feeds > 1 then table.sort(rows, function(a, b) return a[1] < b[1] end) end
-- Past the end of what was read of one feed, the others would come out of order.
while #rows > 0 and rows[#rows][1] > horizon do table.remove(rows) end
if horizon < math.huge then return {1, rows} end
for _, feed in ipairs(args.feeds) do arm('feed:' .. feed, args.waiter) end
return {0, rows}
