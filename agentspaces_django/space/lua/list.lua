-- Finds a page of entries, looking at no more than `most` records.
-- Args: source (waiting and running are oldest first, ended is latest first), cursor (a position, or 0), limit,
--       most, and the filters space, type, state, agent (peer/name or name) and lanes (that agent's, or else the
--       reactions to that type, as {topic, name, queues}), each empty for any
-- Returns: {ids, the cursor of the next page or 0, 1 if it left out entries that might belong on this page}
--@include records
local MOST_TOPICS = 500

-- A type also stands for its deliveries, and `Type>lane` for those to one reaction.
local function topic_fits(topic)
  local space, whole, type_name = string.match(tostring(topic), '^([^:]*):(([^>]*).*)$')
  return (args.space == '' or space == args.space) and (args.type == '' or args.type == type_name or args.type == whole)
end

local function ran_in_agent(record)
  local agent = tostring(record.agent)
  return args.agent == '' or agent == args.agent or string.match(agent, '/(.*)$') == args.agent
end

local function waits_for_agent(record)
  if args.agent == '' then return true end
  for _, lane in ipairs(args.lanes) do
    for _, queue in ipairs(lane[3]) do
      if record.echo and record.echo ~= lane[2] and queue == record.topic then return true end
      for _, name in ipairs(record.queues or {}) do
        if name == queue then return true end
      end
    end
  end
  return false
end

local function by_position(a, b) return a[2] < b[2] end

local function add_scored(candidates, reply)
  for i = 1, #reply, 2 do table.insert(candidates, {reply[i], tonumber(reply[i + 1])}) end
  return #reply / 2
end

-- Each source gives its candidates as {id, position} in order, whether more follow, and whether it skipped some.
local sources, fits = {}, {}

function sources.waiting()
  local named, topics = {}, {}
  if args.agent ~= '' then
    for _, lane in ipairs(args.lanes) do named[lane[1]] = true end
  elseif args.space ~= '' and args.type ~= '' then
    named[args.space .. ':' .. args.type] = true
    for _, lane in ipairs(args.lanes) do named[lane[1]] = true end
  else
    for _, topic in ipairs(call('SRANDMEMBER', key.topics, MOST_TOPICS + 1)) do named[topic] = true end
  end
  local count = 0
  for topic in pairs(named) do
    count = count + 1
    if topic_fits(topic) then table.insert(topics, topic) end
  end
  local share = math.max(args.limit + 1, math.floor(args.most / math.max(#topics, 1)))
  local candidates, horizon = {}, math.huge
  for _, topic in ipairs(topics) do
    local last = horizon < math.huge and int(horizon) or '+inf'
    local reply = call(
      'ZRANGE', key.log .. topic, '(' .. int(args.cursor), last, 'BYSCORE', 'LIMIT', 0, share, 'WITHSCORES')
    if add_scored(candidates, reply) == share then horizon = candidates[#candidates][2] end
  end
  table.sort(candidates, by_position)
  -- Past the end of what was read of one topic, the others would come out of order.
  while #candidates > 0 and candidates[#candidates][2] > horizon do table.remove(candidates) end
  return candidates, horizon < math.huge, count > MOST_TOPICS
end

function fits.waiting(record)
  return (record.state == 'queued' or record.state == 'delayed') and waits_for_agent(record)
end

function fits.running(record)
  return record.state == 'running' and topic_fits(record.topic) and ran_in_agent(record)
end

function sources.running()
  local candidates, room, skipped = {}, args.most, false
  for _, process in ipairs(call('ZRANGE', key.processes, 0, -1)) do
    skipped = skipped or call('HLEN', key.held .. process) > room
    for _, id in ipairs(call('HRANDFIELD', key.held .. process, room)) do
      local record = load(id)
      room = room - 1
      if record and fits.running(record) and record.position > args.cursor then
        table.insert(candidates, {id, record.position})
      end
    end
  end
  table.sort(candidates, by_position)
  return candidates, false, skipped
end

function sources.ended()
  local candidates, from = {}, args.cursor > 0 and '(' .. int(args.cursor) or '+inf'
  local reply = call('ZRANGE', key.recent, from, '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, args.most, 'WITHSCORES')
  return candidates, add_scored(candidates, reply) == args.most, false
end

function fits.ended(record)
  local state = not OPEN[record.state] and (args.state == '' or record.state == args.state)
  return state and topic_fits(record.topic) and ran_in_agent(record)
end

local candidates, more, skipped = sources[args.source]()
local ids, cursor = {}, 0
for i, candidate in ipairs(candidates) do
  if i > args.most then
    more = true
    break
  end
  local record = load(candidate[1])
  if record and fits[args.source](record) then
    if #ids == args.limit then return {ids, cursor, skipped and 1 or 0} end
    table.insert(ids, candidate[1])
  end
  cursor = candidate[2]
end
return {ids, more and cursor or 0, (skipped or more and #ids < args.limit) and 1 or 0}
