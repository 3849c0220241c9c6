-- A busy process keeps its subscription and a killed one loses it at once. A silent host keeps it too,
-- so the heartbeat is the second test.
local SILENCE = 25000

local function subscribed(process)
  return call('PUBSUB', 'SHARDNUMSUB', key.channel .. process)[2] > 0
end
