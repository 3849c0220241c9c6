-- Adds entries that passed a filter to that filter's queue, and moves its cursor.
-- Args: sifted (the queue), ids, cursor, life (of the cursor), keep. A reducer adds lines (a line's name by
--       id). A bidder adds bids ({id, cost, window}, ...) and entries (which ask its handler for the others)
--@include gatherings
local function admit(id, record)
  for _, name in ipairs(record.queues) do
    if name == args.sifted then return end
  end
  table.insert(record.queues, args.sifted)
  if args.lines and args.lines[id] then
    record.lines = record.lines or {}
    record.lines[args.sifted] = args.lines[id]
    call('ZADD', key.line .. args.lines[id], int(record.position), id)
  end
  if record.state == 'queued' then enqueue(id, record) end
  ring('won:' .. args.sifted)
  save(id, record)
end

for _, id in ipairs(args.ids) do
  local record = load(id)
  if record and OPEN[record.state] then admit(id, record) end
end
for _, each in ipairs(args.bids or {}) do bid(each.id, args.sifted, each.cost, each.window) end
for _, entry in ipairs(args.entries or {}) do offer(entry) end
local cursor = math.max(args.cursor, tonumber(call('GET', key.cursor .. args.sifted) or 0))
call('SET', key.cursor .. args.sifted, int(cursor), 'PX', int(args.life))
return 1
