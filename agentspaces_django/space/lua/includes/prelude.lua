-- Opens every script: named arguments, Redis's clock, and the writes that are gathered until the end.
--@include keys
local call = redis.call
local args = cmsgpack.unpack(ARGV[1])
local resent = ARGV[2] == '1'  -- the client lost a reply, so this call may have run already
local clock = call('TIME')
local micros = clock[1] * 1000000 + clock[2]
local now = math.floor(micros / 1000)

-- A reply or a batch stops growing at this many bytes, which bounds how long a script runs.
local BUDGET = 1048576

-- Redis formats Lua numbers as floats, which is several times slower than this.
local function int(number)
  return string.format('%d', number)
end

-- Positions order entries and events. They follow the clock, so they still rise after data is lost.
local position
local function next_position()
  position = (position or math.max(micros, tonumber(call('GET', key.sequence) or 0))) + 1
  return position
end

local mail = {}
local function tell(process, bell, note)
  mail[process] = mail[process] or {}
  table.insert(mail[process], {bell, note})
end

-- A bell wakes each process that armed it, once. Wake-ups are hints: waiters also look for themselves.
local function arm(bell, process)
  call('SADD', key.bell .. bell, process)
  call('PEXPIRE', key.bell .. bell, '120000')
end

local rung = {}
local function ring(bell, note)
  if rung[bell] then return end
  rung[bell] = true
  local processes = call('SMEMBERS', key.bell .. bell)
  if #processes == 0 then return end
  call('DEL', key.bell .. bell)
  for _, process in ipairs(processes) do tell(process, bell, note) end
end

local at_end = {}
local function finish(reply)
  for _, action in ipairs(at_end) do action() end
  if position then call('SET', key.sequence, int(position)) end
  for process, notes in pairs(mail) do
    if string.sub(process, 1, 1) == '>' then
      call('RPUSH', key.mailbox .. process, cmsgpack.pack(notes))
      call('PEXPIRE', key.mailbox .. process, '2000')
    else
      call('SPUBLISH', key.channel .. process, cmsgpack.pack(notes))
    end
  end
  return reply
end
