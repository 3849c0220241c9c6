-- Reads the state of tasks, first applying any timer that is due.
-- Args: ids, waiter (woken when an unfinished one ends), keep
-- Returns, for each id: nil or {state, topic, position, attempt, agent, answer ids, cause, error, digest,
--          the envelope of a single answer}, stopping early when the reply is large
--@include timers
local rows, size = {}, 0
for i, id in ipairs(args.ids) do
  local record = load(id)
  if record and OPEN[record.state] and tonumber(call('ZSCORE', key.timers, id) or now + 1) <= now then
    fire(id, record)
    record = load(id)
  end
  if args.waiter and (not record or OPEN[record.state]) then arm('end:' .. id, args.waiter) end
  rows[i] = false
  if record then
    local answers = record.answers or {}
    local answer = #answers == 1 and call('GET', key.envelope .. answers[1])
    rows[i] = {
      record.state, record.topic, record.position, record.attempt or 0, record.agent or '', answers,
      record.cause or '', record.error or false, record.digest or false, answer,
    }
    size = size + #(answer or '') + #(record.error or '') + 32 * #answers
    if size > BUDGET then break end
  end
end
return rows
