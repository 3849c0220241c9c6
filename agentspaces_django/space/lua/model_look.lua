-- What the callers of model requests would have heard, had no wake-up been lost, and whether their servers live.
-- Args: requests ({id, the number of the next chunk}, ...)
-- Returns, for each request: {state or '', 1 if its holder seems dead, the next chunk, {answer id, envelope}},
--          stopping early when the reply is large
--@include records
--@include processes
local rows, size, dead = {}, 0, {}
for i, request in ipairs(args.requests) do
  local record = load(request[1]) or {}
  local holder, answer = record.holder, record.answers and record.answers[1]
  if holder and not dead[holder] then
    local heard = tonumber(call('ZSCORE', key.processes, holder) or now)
    dead[holder] = subscribed(holder) and now - heard < SILENCE and 0 or 1
  end
  local chunk = call('HGET', key.chunks .. request[1], request[2])
  local envelope = answer and call('GET', key.envelope .. answer)
  rows[i] = {record.state or '', holder and dead[holder] or 0, chunk, envelope and {answer, envelope} or false}
  size = size + #(chunk or '') + #(envelope or '')
  if size > BUDGET then break end
end
return rows
