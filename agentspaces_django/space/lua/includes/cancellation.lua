-- Cancels trees. What one call leaves stays in Redis for the next heartbeat, so the caller may die.
--@include timers

-- Cancels one task, and marks its children and its chained stages to follow. True if it had not ended.
local function cancel(id, record)
  local open = OPEN[record.state]
  if record.state == 'running' then evict(id, record, 'cancelled') end
  record.doomed = true
  if open then
    close(id, record, 'cancelled')
  else
    call('SET', key.record .. id, cmsgpack.pack(record), 'KEEPTTL')
  end
  for _, answer in ipairs(record.answers or {}) do
    local stage = load(answer)
    if stage and (stage.runs or OPEN[stage.state] and wanted(stage)) then call('SADD', key.children .. id, answer) end
  end
  if call('PERSIST', key.children .. id) == 1 or call('EXISTS', key.children .. id) == 1 then
    call('SADD', key.doomed, id)
  end
  return open
end

-- Cancels up to `budget` marked tasks. True if some may remain.
local function sweep(budget)
  while budget > 0 do
    local parent = call('SRANDMEMBER', key.doomed)
    if not parent then return false end
    for _, id in ipairs(call('SRANDMEMBER', key.children .. parent, budget)) do
      local record = load(id)
      if record then cancel(id, record) end
      call('SREM', key.children .. parent, id)
      budget = budget - 1 - #(record and record.answers or {})
      if budget <= 0 then break end
    end
    if call('EXISTS', key.children .. parent) == 0 then call('SREM', key.doomed, parent) end
    budget = budget - 1
  end
  return true
end
