-- What the console shows. It is gathered during a call and written once at its end.
local PERIOD, HISTORY, MOST_RECENT = 10000, 3600000, 10000
local counts, recent, topics = {}, {}, {}

-- `what` is a final state, or `retried`.
local function tally(record, what)
  local field = record.topic .. ' ' .. (record.agent or '') .. ' ' .. what
  counts[field] = (counts[field] or 0) + 1
end

local function note_ending(id)
  table.insert(recent, int(position))
  table.insert(recent, id)
end

-- An entry has joined or left this topic's log.
local function note_topic(topic, joined)
  topics[topic] = joined or false
end

table.insert(at_end, function()
  for topic, joined in pairs(topics) do
    call((joined or call('EXISTS', key.log .. topic) == 1) and 'SADD' or 'SREM', key.topics, topic)
  end
  if next(counts) then
    local name = key.tallies .. int(math.floor(now / PERIOD))
    for field, count in pairs(counts) do call('HINCRBY', name, field, int(count)) end
    call('PEXPIRE', name, int(math.min(HISTORY, args.keep.results)))
  end
  if #recent > 0 then
    call('ZADD', key.recent, unpack(recent))
    call('ZREMRANGEBYRANK', key.recent, 0, int(-MOST_RECENT - 1))
    call('PEXPIRE', key.recent, int(args.keep.results))
  end
end)
