-- Looks at the oldest entries of each topic for tasks that could have been claimed long ago. It samples.
-- Args: age
-- Returns: {{topic, id, its age, {the queues that it waits in}}, ...}, one for each topic and set of queues
--@include records
local MOST_TOPICS, MOST_RECORDS = 500, 2000
local topics = call('SRANDMEMBER', key.topics, MOST_TOPICS)
local share = math.min(math.floor(MOST_RECORDS / math.max(#topics, 1)), 200)
local found, seen = {}, {}
for _, topic in ipairs(topics) do
  for _, id in ipairs(call('ZRANGE', key.log .. topic, '-inf', int(micros - args.age * 1000), 'BYSCORE', 'LIMIT', 0, share)) do
    local record = load(id)
    if record and record.state == 'queued' and not (record.review or record.expires or record.gathers) then
      local kind = table.concat(record.queues, ' ')
      if not seen[kind] then
        seen[kind] = true
        table.insert(found, {topic, id, math.floor((micros - record.position) / 1000), record.queues})
      end
    end
  end
end
return found
