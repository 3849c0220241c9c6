-- Counts the elements that wait for a reducer. Its queue holds only the first of each line, and nothing lists
-- the lines, so this goes by the log: the oldest `most` entries one by one, and an even sample of the rest.
-- Args: topic, queue, most
-- Returns: {elements, the first's position or 0, 1 if that is an estimate}
--@include records
local log, first = key.log .. args.topic, nil
local sifted = call('ZCOUNT', log, '-inf', call('GET', key.cursor .. args.queue) or '0')

local function waits(id)
  local record = load(id)
  if not (record and record.state == 'queued' and type(record.queues) == 'table') then return 0 end
  for _, name in ipairs(record.queues) do
    if name == args.queue then
      first = first or tonumber(record.position)
      return 1
    end
  end
  return 0
end

local size, rest = 0, math.max(sifted - args.most, 0)
if sifted > 0 then
  for _, id in ipairs(call('ZRANGE', log, 0, sifted - rest - 1)) do size = size + waits(id) end
end
local samples, hits = math.min(rest, args.most), 0
for i = 1, samples do
  local rank = int(args.most + math.floor((i - 0.5) * rest / samples))
  hits = hits + waits(call('ZRANGE', log, rank, rank)[1])
end
if hits > 0 then size = size + math.floor(rest * hits / samples + 0.5) end
return {size, first or 0, rest > samples and 1 or 0}
