-- An entry waits in every queue that matches it, and leaves them all when it is claimed.
--@include records
--@include tallies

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

local function enqueue(id, record)
  record.state = 'queued'
  for _, name in ipairs(record.queues) do
    call('ZADD', queue_key(name, record.parent), int(record.position), id)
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

-- Stores a sealed entry that is in no space, for `duration`.
local function shelve(entry, duration)
  call('SET', key.envelope .. entry.id, entry.envelope, 'PX', duration)
  if entry.blob then call('PEXPIRE', key.blob .. entry.blob, duration) end
end

-- Puts a sealed entry in its space.
local function place(entry)
  local id, topic = entry.id, entry.topic
  local record = {
    topic = topic, position = next_position(), queues = {entry.queue or topic}, root = entry.root,
    blob = entry.blob, digest = entry.digest, parent = entry.parent, echo = entry.echo,
  }
  if entry.lease then
    record.expires = now + entry.lease
  elseif not entry.owed then
    record.review = now + args.keep.results
  end
  if entry.echo then record.queues = {echo_queue(topic, entry.echo)} end
  call('SET', key.envelope .. id, entry.envelope)
  if entry.blob then call('PERSIST', key.blob .. entry.blob) end
  call('ZADD', key.log .. topic, int(record.position), id)
  note_topic(topic)
  if record.expires or record.review then set_timer(id, record.expires or record.review) end
  enqueue(id, record)
  save(id, record)
  return record
end
