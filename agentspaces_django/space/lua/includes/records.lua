-- A record is an entry's state, as one MessagePack map:
--   state     queued, delayed, running, done, failed, cancelled or expired
--   topic     "space:type"          position  its place in the topic
--   queues    where it waits        root      the task its tree began with, if not itself
--   expires   its write lease       review    when to drop it unless a handler wants it
--   blob      its large payload     digest    of the input, for a keyed task
--   echo      the lane that may not take it   parent    the task that submitted it
--   runs      claims so far         spent     attempts used       limit     attempts allowed
--   excused   attempts that no longer count   deaths, strikes, company, trial   see deaths.lua
--   token, holder, agent, began, deadline, emitted   of the current take
--   ended     position of its failure         revived   position of its last retry
--   journaled it has a journal            doomed    children that arrive late are cancelled
--   answers   ids of its outputs    error     sealed failure      cause     why the last take ended
--   streamed  it has token events   parent_of it has children     has_dead  its tree has a dead letter
--   keep      how long it stays after its end, if not as long as results do
--   asset     the one that it is a query of
--   gathers, pins (its parts' blobs)   see gatherings.lua         lines   by queue, the line that it stands in
--   bids, won, closes, bidding   see auctions.lua                 bids_on the auction that it asks a bid for
local OPEN = {queued = true, delayed = true, running = true}

local function load(id)
  local packed = call('GET', key.record .. id)
  if not packed then return false end
  -- A damaged record counts as a missing one, and so cannot block the entries behind it.
  local readable, record = pcall(cmsgpack.unpack, packed)
  return readable and type(record) == 'table' and record.state and record or false
end

local function save(id, record)
  call('SET', key.record .. id, cmsgpack.pack(record))
end

local function kept(record)
  return record.keep or args.keep.results
end

local function holds(record, token)
  return record and record.state == 'running' and record.token == token and record.deadline > now
end

-- What a former holder is told.
local function loss(record)
  return record and record.state == 'cancelled' and 'cancelled' or 'lost'
end

-- Applies `change` to each take that still holds. Gives, for each: ok, lost or cancelled.
local function for_holders(takes, change)
  local replies = {}
  for i, take in ipairs(takes) do
    local record = load(take.id)
    if holds(record, take.token) then
      change(take, record)
      replies[i] = 'ok'
    else
      replies[i] = loss(record)
    end
  end
  return replies
end

local function keep_at_least(name, duration)
  if call('PEXPIRE', name, duration, 'NX') == 0 then call('PEXPIRE', name, duration, 'GT') end
end

-- One event log serves a whole tree of tasks, so one cursor can follow all of them.
local function log_event(id, record, kind, data)
  local tree, at = record.root or id, next_position()
  local event = {at, record.root and id or '', kind, record.attempt or 0, record.agent or '', data}
  call('ZADD', key.events .. tree, int(at), cmsgpack.pack(event))
  if record.root then
    local root = load(tree)
    if not (root and OPEN[root.state]) then keep_at_least(key.events .. tree, int(args.keep.results)) end
  end
  ring('events:' .. tree)
end
