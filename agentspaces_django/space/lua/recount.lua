-- Reads a page of a conversation's turns, newest first.
-- Args: conversation, before (a turn's id; if there is no such turn, it starts at the end), limit
-- Returns: {1 if there are older ones, {turn, ...}}
local name = key.conversation .. args.conversation
local found = call('HMGET', name, 'first', 'last', args.before)
local first, number = tonumber(found[1] or 1), found[3] and found[3] - 1 or tonumber(found[2] or 0)
local turns, size = {}, 0
while number >= first and #turns < args.limit and size < BUDGET do
  table.insert(turns, call('HGET', name, int(number)) or '')
  size, number = size + #turns[#turns], number - 1
end
return {number >= first and 1 or 0, turns}
