-- An entry waits in every queue that matches it, and leaves them all when it is claimed.
--@include records
--@include tallies
--@include feeds
--@include auctions

-- Child tasks wait apart, so a lane that is full of waiting parents can still serve them.
local function queue_key(name, nested)
  return key.queue .. name .. (nested and '+' or '')
end

local function echo_queue(topic, lane)
  return topic .. '<' .. lane
end

local function set_timer(id, at)
  if at then call('ZADD', key.timers, int(at), id) else call('ZREM', key.timers, id) end
end

-- A reducer's elements stand in one line for each key, and only the first of a line can be claimed.
local function leads(id, record, queue)
  local line = record.lines and record.lines[queue]
  return not line or call('ZRANGE', key.line .. line, 0, 0)[1] == id
end

local function enqueue(id, record)
  record.state = 'queued'
  if record.bids then award(record) end
  if record.gathers then record.gathers.asleep = nil end
  for _, name in ipairs(record.queues) do
    if leads(id, record, name) then call('ZADD', queue_key(name, record.parent), int(record.position), id) end
  end
  if record.echo then call('SADD', key.echoes .. record.topic, record.echo) end
  ring('topic:' .. record.topic)
end

local function dequeue(id, record)
  for _, name in ipairs(record.queues) do call('ZREM', queue_key(name, record.parent), id) end
  if record.echo and call('EXISTS', queue_key(echo_queue(record.topic, record.echo))) == 0 then
    call('SREM', key.echoes .. record.topic, record.echo)
  end
end

-- Takes an entry that is in no queue out of its space.
local function unlist(id, record)
  call('ZREM', key.timers, id)
  call('ZREM', key.log .. record.topic, id)
  note_topic(record.topic)
  if not record.lines then return end
  for _, line in pairs(record.lines) do
    call('ZREM', key.line .. line, id)
    while true do
      local first = call('ZRANGE', key.line .. line, 0, 0)[1]
      local next_up = first and load(first)
      if next_up and next_up.state == 'queued' then enqueue(first, next_up) end
      if not first or next_up and OPEN[next_up.state] then break end
      call('ZREM', key.line .. line, first)
    end
  end
  record.lines = nil
end

-- Removes an entry that never ran. Its envelope, which may be a task's result, stays for `duration`.
local function withdraw(id, record, duration)
  dequeue(id, record)
  unlist(id, record)
  unpin(record.blob, duration)
  call('PEXPIRE', key.envelope .. id, int(duration))
  call('UNLINK', key.record .. id)
end

-- Stores a sealed entry that is in no space, for `duration`.
local function shelve(entry, duration)
  call('SET', key.envelope .. entry.id, entry.envelope, 'PX', int(duration))
  pin(entry.blob)
  unpin(entry.blob, tonumber(duration))
end

-- Puts a sealed entry in its space.
local function place(entry)
  local id, topic, gathers = entry.id, entry.topic, entry.gathers
  local record = {
    topic = topic, position = next_position(), queues = {entry.queue or topic}, root = entry.root,
    blob = entry.blob, digest = entry.digest, parent = entry.parent, echo = entry.echo, keep = entry.keep,
    gathers = gathers, bids_on = entry.bids_on,
  }
  if entry.lease then
    record.expires = now + entry.lease
  elseif not (entry.owed or entry.stays or gathers) then
    record.review = now + kept(record)
  end
  if entry.echo then record.queues = {echo_queue(topic, entry.echo)} end
  call('SET', key.envelope .. id, entry.envelope)
  pin(entry.blob)
  call('ZADD', key.log .. topic, int(record.position), id)
  note_topic(topic, true)
  if gathers then
    gathers.have, gathers.count, gathers.due, gathers.asleep = {}, 0, now + gathers.within, true
    record.state = 'delayed'
    set_timer(id, gathers.due)
    ring('topic:' .. topic)
  else
    if record.expires or record.review then set_timer(id, record.expires or record.review) end
    enqueue(id, record)
  end
  save(id, record)
  ring('log:' .. topic)
  announce('written', id, entry)
  return record
end
