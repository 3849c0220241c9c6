-- How takes and entries end.
--@include queues

-- Ends the current take against its holder's will.
local function evict(id, record, why)
  tell(record.holder, 'lost', {id, record.token, why})
  record.token = nil
end

local function vacate(id, record)
  if record.state == 'running' then
    call('HDEL', key.held .. record.holder, id)
    if record.trial then call('ZREM', key.trials .. record.holder, id) end
  elseif record.state == 'queued' then
    dequeue(id, record)
  end
  record.holder, record.began, record.deadline, record.emitted = nil, nil, nil, nil
end

local bid

-- Gives an entry its final state. `note` goes to its waiters, to spare them a read.
local function close(id, record, state, note)
  -- A source that is down fails every query, and no one retries those. One an hour is enough to show why.
  local dead = state == 'failed' and (not record.asset or call('SET', key.failing .. record.asset, '', 'NX', 'EX', 3600))
  local duration = dead and args.keep.dead_letters or kept(record)
  local keep = int(duration)
  vacate(id, record)
  unlist(id, record)
  record.state = state
  if state == 'done' or state == 'expired' then announce(state == 'done' and 'completed' or state, id, record) end
  log_event(id, record, state)
  note_ending(id)
  tally(record, state)
  if state == 'failed' then
    record.ended = position
    if dead then call('ZADD', key.dead, int(now + duration), id) end
    call('PEXPIRE', key.journal .. id, keep)
  else
    record.queues = nil
    if record.journaled then call('UNLINK', key.journal .. id) end
  end
  if record.streamed then
    call('ZADD', key.compactions, int(now + args.keep.tokens), record.root or id)
  end
  if not record.root then
    local shared = record.has_dead and math.max(args.keep.dead_letters, duration)
    call('PEXPIRE', key.events .. id, shared and int(shared) or keep)
  elseif call('PTTL', key.events .. record.root) > 0 then
    call('PEXPIRE', key.events .. record.root, keep, 'GT')
  elseif state == 'failed' then
    -- The root is still open, and must leave the tree's events for as long as this dead letter stays.
    local root = load(record.root)
    if root and OPEN[root.state] and not root.has_dead then
      root.has_dead = true
      save(record.root, root)
    end
  end
  if record.parent_of then call('PEXPIRE', key.children .. id, keep) end
  unpin(record.blob, duration)
  if record.gathers then
    record.gathers.asleep = nil
    call('PEXPIRE', key.parts .. id, keep)
    for _, blob in ipairs(record.pins or {}) do unpin(blob, duration) end
  end
  call('PEXPIRE', key.envelope .. id, keep)
  call('SET', key.record .. id, cmsgpack.pack(record), 'PX', keep)
  ring('end:' .. id, note)
  local on = record.bids_on
  if on then bid(on.id, on.queue, on.cost, on.window) end
end

-- Tells the console why a take gave no result. A task that polls by retrying must not fill Redis with tracebacks.
local function log_cause(id, record, cause)
  local detail = cause == 'error' and (record.runs or 0) <= 20 and record.error or ''
  log_event(id, record, 'cause', cause .. ' ' .. detail)
end

-- Makes an entry claimable again, at its old position, after `delay`. `cause` is why its take ended, if it has one.
local function reopen(id, record, delay, cause)
  local held = record.state == 'running'
  if held then log_cause(id, record, cause or 'interrupted') end
  if record.expires and record.expires <= now then return close(id, record, 'expired') end
  if held and cause ~= 'gathering' then announce('reappeared', id, record) end
  if held and cause ~= 'returned' then demote(record) end
  vacate(id, record)
  if delay > 0 then
    record.state = 'delayed'
    set_timer(id, math.min(now + delay, record.expires or math.huge))
  else
    set_timer(id, record.expires or record.review)
    enqueue(id, record)
  end
  save(id, record)
end

local function spend_attempt(id, record, cause, delay)
  record.spent, record.cause = (record.spent or 0) + 1, cause
  if record.spent >= record.limit then
    log_cause(id, record, cause)
    return close(id, record, 'failed')
  end
  tally(record, 'retried')
  reopen(id, record, delay, cause)
end

-- Records a bid; one without a cost declines. From the first cost on, the other bidders have `window` to answer.
function bid(id, queue, cost, window)
  local record = load(id)
  if not (record and OPEN[record.state]) then return end
  record.bids = record.bids or {}
  for i = #record.bids, 1, -1 do
    if record.bids[i].queue == queue then
      if record.bids[i].cost then return end
      table.remove(record.bids, i)
    end
  end
  table.insert(record.bids, {queue = queue, cost = cost, failures = 0})
  if cost then record.closes = record.closes or now + window end
  if not record.cause or record.cause == 'declined' then record.cause = not record.closes and 'declined' or nil end
  if not record.closes or record.state ~= 'queued' and not (record.bidding and record.state == 'delayed') then
    return save(id, record)
  end
  record.bidding = record.closes > now and lacks_bids(record) or nil
  reopen(id, record, record.bidding and record.closes - now or 0)
end
