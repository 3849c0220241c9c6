-- Ends takes with their results: each take's outputs are written and its entry leaves the space, in one step.
-- Args: takes ({id, token, outputs}, ...; an output without a topic is only the caller's answer), keep
-- Returns, for each take: ok, lost or cancelled
--@include endings
local function complete(take)
  local record = load(take.id)
  if not holds(record, take.token) then
    return resent and record and record.state == 'done' and record.token == take.token and 'ok' or loss(record)
  end
  record.answers, record.error, record.cause = {}, nil, nil
  for i, output in ipairs(take.outputs) do
    if output.topic then place(output) else shelve(output, int(args.keep.results)) end
    record.answers[i] = output.id
  end
  local first = take.outputs[1]
  local small = #take.outputs == 1 and #first.envelope < 4096
  close(take.id, record, 'done', small and {first.id, first.envelope} or nil)
  return 'ok'
end

local replies = {}
for i, take in ipairs(args.takes) do replies[i] = complete(take) end
return replies
