-- Ends takes with their results: each take's outputs are written and its entry leaves the space, in one step.
-- Args: takes ({id, token, outputs, cost (of a bid), fold}, ...), keep. An output without a topic is only the
--       caller's answer, and one that is aside is no answer. A reducer's fold is {state, base (the id of the
--       state that it read, or ''), queue, ends (it leaves no state)}
-- Returns, for each take: ok, lost or cancelled
--@include gatherings
local SMALL = 4096

-- Takes a former state out of its space. Whoever holds it may still finish, but cannot give it back.
local function supersede(id, record, duration)
  if record.state == 'running' then
    record.expires = now
    save(id, record)
  elseif record.runs then
    close(id, record, 'expired')
  else
    withdraw(id, record, duration)
  end
end

-- Puts a reducer's new state, if any, in the place of its last.
local function replace_state(name, new)
  local old = call('HMGET', name, 'id', 'blob')
  if old[1] then
    local record = load(old[1])
    local small = not old[2] and call('HSTRLEN', name, 'envelope') < SMALL
    -- It is still an element's result. Keeping each version of a large state as long would fill Redis.
    local duration = small and args.keep.results or math.min(args.keep.tokens, args.keep.results)
    if record and OPEN[record.state] then supersede(old[1], record, duration) end
    unpin(old[2], 0)
    call('DEL', name)
  end
  if not new then return end
  call('HSET', name, 'id', new.id, 'envelope', new.envelope)
  if new.blob then call('HSET', name, 'blob', new.blob) end
  pin(new.blob)
end

local function complete(take)
  local record, fold = load(take.id), take.fold
  if not holds(record, take.token) then
    return resent and record and record.state == 'done' and record.token == take.token and 'ok' or loss(record)
  end
  if fold and not (leads(take.id, record, fold.queue) and (call('HGET', key.state .. fold.state, 'id') or '') == fold.base) then
    reopen(take.id, record, 0, 'returned')
    return 'lost'
  end
  record.answers, record.error, record.cause = {}, nil, nil
  for _, output in ipairs(take.outputs) do
    if output.aside then
      offer(output)
    else
      if output.topic then place(output) else shelve(output, kept(record)) end
      table.insert(record.answers, output.id)
    end
  end
  local first = take.outputs[1]
  if fold then replace_state(key.state .. fold.state, not fold.ends and first) end
  if record.bids_on then record.bids_on.cost = take.cost end
  local small = #take.outputs == 1 and #first.envelope < SMALL
  close(take.id, record, 'done', small and {first.id, first.envelope} or nil)
  return 'ok'
end

local replies = {}
for i, take in ipairs(args.takes) do replies[i] = complete(take) end
return replies
