-- Reads a page of a topic's unfinished entries, oldest first.
-- Args: topic, after (a position) or sifted (the queue whose cursor to start from), limit,
--       waiter (woken by the next change or else by `bell`, when this page is the last)
-- Returns: {1 if there may be more, {{id, position, state, envelope}, ...}}
--@include records
local after = args.sifted and (call('GET', key.cursor .. args.sifted) or '0') or int(args.after)
local ids = call('ZRANGE', key.log .. args.topic, '(' .. after, '+inf', 'BYSCORE', 'LIMIT', 0, args.limit)
local rows, size = {}, 0
for _, id in ipairs(ids) do
  local record, envelope = load(id), call('GET', key.envelope .. id) or ''
  if record then
    local lapsed = record.expires and record.expires <= now
    table.insert(rows, {id, record.position, lapsed and 'expired' or record.state, envelope})
  else
    call('ZREM', key.log .. args.topic, id)
  end
  size = size + #envelope
  if size > BUDGET then return {1, rows} end
end
if #ids == args.limit then return {1, rows} end
if args.waiter then arm(args.bell or 'topic:' .. args.topic, args.waiter) end
return {0, rows}
