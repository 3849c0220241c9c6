-- Reads all that the console shows of entries. Unlike poll.lua, it changes nothing.
-- Args: ids
-- Returns, for each id: nil or {{state, topic, agent, cause, holder, root, phase}, {position, attempt, when its take
--          began, when it next needs attention, position of its ending}, answer ids, error, envelope},
--          stopping early when the reply is large
--@include records
local function text(value) return type(value) == 'string' and value or '' end
local function number(value) return tonumber(value) or 0 end

-- What a delayed entry waits for, if that is not its next attempt.
local function phase(record)
  if record.state ~= 'delayed' then return '' end
  return type(record.gathers) == 'table' and record.gathers.asleep and 'gathering' or record.bidding and 'bidding' or ''
end

local rows, size = {}, 0
for i, id in ipairs(args.ids) do
  local record = load(id)
  rows[i] = false
  if record then
    local envelope = call('GET', key.envelope .. id) or ''
    local answers = type(record.answers) == 'table' and record.answers or {}
    rows[i] = {
      {text(record.state), text(record.topic), text(record.agent), text(record.cause), text(record.holder),
       text(record.root), phase(record)},
      {number(record.position), number(record.attempt), number(record.began),
       number(call('ZSCORE', key.timers, id)), number(record.ended or call('ZSCORE', key.recent, id))},
      answers, text(record.error), envelope,
    }
    size = size + #envelope + #text(record.error) + 32 * #answers
    if size > BUDGET then break end
  end
end
return rows
