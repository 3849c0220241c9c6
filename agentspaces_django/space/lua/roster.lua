-- Lists the live processes and the decks of cards that the group has seen.
-- Returns: {{{process, profile, takes held}, ...}, {{deck id, ms since it last ran}, ...} newest first}
--@include processes
local processes, decks = {}, {}
for _, process in ipairs(call('ZRANGE', key.processes, int(now - SILENCE), '+inf', 'BYSCORE')) do
  local profile = call('HGET', key.profiles, process)
  if profile and subscribed(process) then
    table.insert(processes, {process, profile, call('HLEN', key.held .. process)})
  end
end
local seen = call('ZRANGE', key.decks, 0, -1, 'REV', 'WITHSCORES')
for i = 1, #seen, 2 do table.insert(decks, {seen[i], now - seen[i + 1]}) end
return {processes, decks}
