-- A busy process keeps its subscription and a killed one loses it at once. A silent host keeps it too,
-- so the heartbeat is the second test.
local SILENCE = 25000

local function subscribed(process)
  return call('PUBSUB', 'SHARDNUMSUB', key.channel .. process)[2] > 0
end

local function strike_off(process)
  call('ZREM', key.processes, process)
  for _, name in ipairs({key.profiles, key.missing, key.inquests}) do call('HDEL', name, process) end
  call('DEL', key.trials .. process)
end
