-- Reads a page of a tree's events.
-- Args: tree, after, waiter (woken by the next event, when this page is the last)
-- Returns: {1 if there may be more, {event, ...}}
local events, size, after = {}, 0, int(args.after)
while size < BUDGET and #events < 512 do
  local page = call('ZRANGE', key.events .. args.tree, '(' .. after, '+inf', 'BYSCORE', 'LIMIT', #events, 32)
  for _, event in ipairs(page) do
    table.insert(events, event)
    size = size + #event
  end
  if #page < 32 then
    if args.waiter then
      arm('events:' .. args.tree, args.waiter)
      -- The bell of a finished tree may never ring, and must not outlast its log.
      local left = call('PTTL', key.events .. args.tree)
      if left > 0 then call('PEXPIRE', key.bell .. 'events:' .. args.tree, int(left), 'LT') end
    end
    return {0, events}
  end
end
return {1, events}
