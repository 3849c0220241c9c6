-- Logs finished model calls, each once, and turns what they reserved into what they used.
-- Args: process, calls (settlements, see metering.lua), forget (ids that will not be sent again)
-- Returns: 1 if no worker does the housekeeping, and it is this caller's turn to
--@include metering
local NEGLECT = 30000
for _, settlement in ipairs(args.calls) do settle(args.process, settlement) end
if #args.forget > 0 then call('SREM', key.settled .. args.process, unpack(args.forget)) end
call('PEXPIRE', key.settled .. args.process, A_DAY)

local oldest = call('ZRANGE', key.usage, 0, 0, 'WITHSCORES')[2]
local neglected = oldest and now - oldest / 1000 > NEGLECT
return neglected and call('SET', key.chore .. 'usage', '', 'NX', 'PX', NEGLECT) and 1 or 0
