-- Writes the sequels whose tasks have ended or vanished.
-- Args: names (with none, it takes a page of those that no one has looked at lately), waiter, keep
-- Returns: with names, 1 if one still waits, and the waiter is woken at its task's end;
--          without, 1 if work remains for another call
--@include gatherings
local PAGE, LATELY = 200, 1000
local named = #args.names > 0
local names = named and args.names or
  call('ZRANGE', key.sequels_seen, '-inf', int(now - LATELY), 'BYSCORE', 'LIMIT', 0, PAGE)

local waits, size = false, 0
for _, name in ipairs(names) do
  if size >= BUDGET then return 1 end
  local packed = call('HGET', key.sequels, name) or ''
  size = size + #packed
  local readable, sequel = pcall(cmsgpack.unpack, packed)
  readable = readable and type(sequel) == 'table'
  local record = readable and load(sequel[1])
  if record and OPEN[record.state] then
    waits = true
    call('ZADD', key.sequels_seen, int(now), name)
    if named then arm('end:' .. sequel[1], args.waiter) end
  else
    if readable then
      offer(sequel[2])
      unpin(sequel[2].blob, 0)
    end
    call('HDEL', key.sequels, name)
    call('ZREM', key.sequels_seen, name)
  end
end
return (named and waits or #names == PAGE) and 1 or 0
