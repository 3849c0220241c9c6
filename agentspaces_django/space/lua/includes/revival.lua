--@include endings

-- Gives a dead letter its attempts again, at its old position.
local function revive(id, record)
  for _, name in ipairs({key.envelope, key.children, key.journal}) do call('PERSIST', name .. id) end
  if record.blob then call('PERSIST', key.blob .. record.blob) end
  if not record.root then call('PERSIST', key.events .. id) end
  -- A watcher stops at an ending, so the old one must go.
  call('ZREMRANGEBYSCORE', key.events .. (record.root or id), int(record.ended), int(record.ended))
  call('ZREM', key.dead, id)
  call('ZADD', key.log .. record.topic, int(record.position), id)
  record.excused, record.revived = (record.excused or 0) + record.spent, next_position()
  record.spent, record.ended, record.deaths, record.strikes, record.company = nil, nil, nil, nil, nil
  reopen(id, record, 0)
end
