-- Adds entries that passed a filter to that filter's queue, and moves its cursor.
-- Args: sifted (the queue), ids, cursor, life (of the cursor)
--@include queues
local function admit(id, record)
  for _, name in ipairs(record.queues) do
    if name == args.sifted then return end
  end
  table.insert(record.queues, args.sifted)
  if record.state == 'queued' then enqueue(id, record) end
  save(id, record)
end

for _, id in ipairs(args.ids) do
  local record = load(id)
  if record and OPEN[record.state] then admit(id, record) end
end
local cursor = math.max(args.cursor, tonumber(call('GET', key.cursor .. args.sifted) or 0))
call('SET', key.cursor .. args.sifted, int(cursor), 'PX', int(args.life))
return 1
