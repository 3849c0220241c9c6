-- Surveys the group, in bounded time: past the limits it samples.
-- Args: topics (the most to list), takes (the most to look at)
-- Returns: {the time in microseconds, dead letters, how many topics there are,
--           {{topic, unfinished entries, the first's position, {{lane, its echo queue}, ...}}, ...},
--           {{topic, agent, takes held}, ...}}
--@include queues
local topics = {}
for i, topic in ipairs(call('SRANDMEMBER', key.topics, args.topics)) do
  local log, echoes = key.log .. topic, {}
  for j, lane in ipairs(call('SMEMBERS', key.echoes .. topic)) do echoes[j] = {lane, echo_queue(topic, lane)} end
  topics[i] = {topic, call('ZCARD', log), tonumber(call('ZRANGE', log, 0, 0, 'WITHSCORES')[2] or 0), echoes}
end

local running, rows, left = {}, {}, args.takes
for _, process in ipairs(call('ZRANGE', key.processes, 0, -1)) do
  if left == 0 then break end
  for _, id in ipairs(call('HRANDFIELD', key.held .. process, left)) do
    left = left - 1
    local record = load(id)
    if record and record.state == 'running' then
      local name = record.topic .. ' ' .. record.agent
      if not rows[name] then
        rows[name] = {record.topic, record.agent, 0}
        table.insert(running, rows[name])
      end
      rows[name][3] = rows[name][3] + 1
    end
  end
end
return {micros, call('ZCOUNT', key.dead, int(now), '+inf'), call('SCARD', key.topics), topics, running}
