-- Takes the oldest entries of a lane's queues under a lease and a fencing token.
-- Args: topic, queues, lane, sifted (the lane has a filter), nested_only, count, lease, attempts,
--       token, holder, agent, keep, bell, run (how many more of each line to take with its first)
-- Returns: {1 if more may wait, {{id, attempt, envelope, 1 if it has a journal, 1 if it follows the
--          one before in a line}, ...}}.
--          With no more, the holder is woken for the next: in `mailbox`, if it has one and took anything.
--@include deaths
local claims, size = {}, 0
local held = key.held .. args.holder

local function hand_over(id, record, follows)
  local envelope = call('GET', key.envelope .. id) or ''
  size = size + #envelope
  table.insert(claims, {id, record.attempt, envelope, record.journaled and 1 or 0, follows and 1 or 0})
end

if resent then
  local pairs_held = call('HGETALL', held)
  for i = 1, #pairs_held, 2 do
    if pairs_held[i + 1] == args.token then
      local id, record = pairs_held[i], load(pairs_held[i])
      if leads(id, record, args.queues[1]) then hand_over(id, record) else reopen(id, record, 0, 'returned') end
    end
  end
  if #claims > 0 then return {1, claims} end
end

local names = args.queues
if not args.sifted then
  for _, lane in ipairs(call('SMEMBERS', key.echoes .. args.topic)) do
    if lane ~= args.lane then table.insert(names, echo_queue(args.topic, lane)) end
  end
end

-- One more than is wanted is read from each queue, to learn whether more wait.
local waiting, sources = {}, 0
local function peek(queue)
  local head = call('ZRANGE', queue, 0, args.count, 'WITHSCORES')
  for i = 1, #head, 2 do table.insert(waiting, {head[i], head[i + 1], queue}) end
  if #head > 0 then sources = sources + 1 end
end
for _, name in ipairs(names) do
  peek(queue_key(name, true))
  if not args.nested_only then peek(queue_key(name, false)) end
end
if sources > 1 then
  table.sort(waiting, function(a, b) return tonumber(a[2]) < tonumber(b[2]) end)
end

local function start(id, record, follows)
  dequeue(id, record)
  record.state, record.token, record.holder, record.agent = 'running', args.token, args.holder, args.agent
  record.began, record.deadline, record.limit = now, now + args.lease, args.attempts
  record.runs, record.attempt = (record.runs or 0) + 1, (record.spent or 0) + (record.excused or 0) + 1
  set_timer(id, record.deadline)
  call('HSET', held, id, args.token)
  if record.runs > 1 then log_event(id, record, 'restarted') end
  log_event(id, record, 'started')
  if record.bids then record.won = names[1] end
  save(id, record)
  announce('taken', id, record)
  hand_over(id, record, follows)
end

local run = math.min(args.run or 0, math.floor(96 / math.max(math.min(#waiting, args.count), 1)) - 1)
local function start_followers(line)
  for _, id in ipairs(call('ZRANGE', key.line .. line, 1, run)) do
    local record = load(id)
    if size >= BUDGET or not record or record.state ~= 'queued' or record.strikes or record.expires then return end
    start(id, record, true)
  end
end

local seen = 0
while seen < math.min(#waiting, args.count) and size < BUDGET do
  seen = seen + 1
  local id = waiting[seen][1]
  local record = load(id)
  if not record or record.state ~= 'queued' or not leads(id, record, names[1]) then
    call('ZREM', waiting[seen][3], id)
  elseif record.expires and record.expires <= now then
    close(id, record, 'expired')
  elseif record.company and not begin_trial(id, record, args.holder) then
    reopen(id, record, 100)
  else
    start(id, record)
    local line = run > 0 and not record.strikes and record.lines and record.lines[names[1]]
    if line then start_followers(line) end
  end
end

-- Whoever holds work must be known, or its death would go unnoticed.
if #claims > 0 then call('ZADD', key.processes, int(now), args.holder) end
if seen < #waiting then return {1, claims} end
arm(args.bell, #claims > 0 and args.mailbox or args.holder)
return {0, claims}
