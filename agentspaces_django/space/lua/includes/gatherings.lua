-- A gathering (a join, a vote or an epoch) is an entry that sleeps, delayed, while parts are attached to it.
-- `gathers` in its record holds
--   needs, have   counts by kind of part; a need of -1 is not known yet       count   all its parts
--   due     when it wakes whatever it has       ready    when its needs were first met
--   settle  how long after that it wakes        quiet    how long after any part it wakes
--   strict  parts are refused once it is due    rolling  each part puts `due` this far off
--   asleep  it waits for parts, not for another attempt       crowded   parts were left out
--   seen    how many parts its handler last looked at
-- Its parts are a hash: <number> is {entry id, kind, envelope}, and "s" .. <slot> the id of the part there.
--@include endings
local MOST_PARTS = 100000

local function satisfied(gathers)
  for kind, need in pairs(gathers.needs) do
    if need < 0 or (gathers.have[kind] or 0) < need then return false end
  end
  return true
end

-- Sleeps until it is due or, if it has `news`, until those call for a look.
local function sleep(id, record, news)
  local gathers = record.gathers
  local at = gathers.due
  if news and satisfied(gathers) then
    gathers.ready = gathers.ready or now
    at = math.min(at, gathers.ready + (gathers.settle or 0))
  elseif news and gathers.quiet then
    at = math.min(at, now + gathers.quiet)
  end
  gathers.asleep = true
  reopen(id, record, at - now, 'gathering')
end

-- Ends an epoch. Its record goes too, as for as long as that stayed, contributions would be late.
local function dissolve(id, record)
  vacate(id, record)
  unlist(id, record)
  for _, blob in ipairs(record.pins or {}) do unpin(blob, 0) end
  call('UNLINK', key.record .. id, key.envelope .. id, key.parts .. id, key.events .. id, key.journal .. id)
end

-- A part is a sealed entry with into, kind, slot, single (only the first of its kind is kept) and needs.
local function attach(part)
  local id, name = part.into, key.parts .. part.into
  local occupant = call('HGET', name, 's' .. part.slot)
  if occupant then return occupant == part.id and 'exists' or 'second' end
  local record = load(id)
  local gathers = record and record.gathers
  if not gathers or not (OPEN[record.state] or record.state == 'failed') then return 'late' end
  if gathers.strict and now >= gathers.due then return 'late' end
  if part.single and gathers.have[part.kind] then return 'second' end
  gathers.crowded = gathers.count >= MOST_PARTS or nil
  if not gathers.crowded then
    gathers.count, gathers.have[part.kind] = gathers.count + 1, (gathers.have[part.kind] or 0) + 1
    local value = cmsgpack.pack({part.id, part.kind, part.envelope})
    call('HSET', name, int(gathers.count), value, 's' .. part.slot, part.id)
    for kind, need in pairs(part.needs or {}) do gathers.needs[kind] = math.max(gathers.needs[kind] or -1, need) end
    if gathers.rolling then gathers.due = now + gathers.rolling end
    if part.blob then
      record.pins = record.pins or {}
      table.insert(record.pins, part.blob)
      pin(part.blob)
      if record.state == 'failed' then unpin(part.blob, args.keep.dead_letters) end
    end
    if part.topic then announce('written', part.id, part) end
  end
  if gathers.asleep then
    sleep(id, record, true)
  else
    call('SET', key.record .. id, cmsgpack.pack(record), 'KEEPTTL')
  end
  return gathers.crowded and 'crowded' or 'new'
end

-- Writes an entry whose id may be in use, or a part.
local function offer(entry)
  if entry.into then return attach(entry) end
  if load(entry.id) then
    abandon(entry.blob)
    return 'exists'
  end
  place(entry)
  return 'new'
end
