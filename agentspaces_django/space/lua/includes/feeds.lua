-- A feed is the log of one event of one topic. It exists only while reactions read it, and each has a cursor.
-- An item is {entry id, the claims that it had had, envelope, blob}, so it outlives its entry.
--@include blobs
local is_read = {}

local function announce(event, id, record)
  local feed = record.topic .. '#' .. event
  if is_read[feed] == nil then is_read[feed] = call('EXISTS', key.readers .. feed) == 1 end
  if not is_read[feed] then return end
  local envelope = record.envelope or call('GET', key.envelope .. id) or ''
  local item = cmsgpack.pack({id, record.runs or 0, envelope, record.blob})
  if call('ZADD', key.feed .. feed, 'NX', int(next_position()), item) == 1 then pin(record.blob) end
  ring('feed:' .. feed)
end

-- Drops a page of what every reader has seen. True if more can go.
local function trim(feed)
  local slowest = call('ZRANGE', key.readers .. feed, 0, 0, 'WITHSCORES')[2] or '+inf'
  local dropped, size = 0, 0
  while dropped < 256 and size < BUDGET do
    local page = call('ZRANGE', key.feed .. feed, '-inf', slowest, 'BYSCORE', 'LIMIT', 0, 16)
    if #page == 0 then return false end
    for _, item in ipairs(page) do
      local readable, fields = pcall(cmsgpack.unpack, item)
      if readable and type(fields) == 'table' then unpin(fields[4], 0) end
      size = size + #item
    end
    dropped = dropped + call('ZREMRANGEBYRANK', key.feed .. feed, 0, #page - 1)
  end
  return true
end
