--@include endings

-- Gives a dead letter its attempts again. It goes to the back, as a new filter may have passed its old position.
local function revive(id, record)
  for _, name in ipairs({key.envelope, key.children, key.journal, key.parts}) do call('PERSIST', name .. id) end
  if record.blob and call('HEXISTS', key.blob .. record.blob, 'shared') == 0 then
    call('HDEL', key.blob .. record.blob, 'until')
  end
  pin(record.blob)
  for _, blob in ipairs(record.pins or {}) do pin(blob) end
  if not record.root then call('PERSIST', key.events .. id) end
  -- A watcher stops at an ending, so the old one must go.
  call('ZREMRANGEBYSCORE', key.events .. (record.root or id), int(record.ended), int(record.ended))
  call('ZREM', key.dead, id)
  -- Filters look at it afresh: one that could not read it had let it in, to reject it.
  for i = #record.queues, 1, -1 do
    if string.find(record.queues[i], '?', 1, true) then table.remove(record.queues, i) end
  end
  record.position = next_position()
  call('ZADD', key.log .. record.topic, int(record.position), id)
  note_topic(record.topic)
  ring('log:' .. record.topic)
  call('ZREM', key.recent, id)
  record.excused, record.revived = (record.excused or 0) + record.spent, record.position
  record.spent, record.ended, record.doomed = nil, nil, nil
  record.deaths, record.strikes, record.company, record.pardons = nil, nil, nil, nil
  record.bids, record.closes, record.bidding = nil, nil, nil
  reopen(id, record, 0)
end
