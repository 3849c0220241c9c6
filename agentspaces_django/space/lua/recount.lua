-- Reads a page of a conversation's turns, newest first.
-- Args: conversation, limit, and from (a turn's number) or else before (a turn's id). With neither, or with
--       no turn of that id, it starts at the end
-- Returns: {the number that the next page is from, or 0, {turn, ...}}
local name = key.conversation .. args.conversation
local found = call('HMGET', name, 'first', 'last', args.before)
local first = tonumber(found[1]) or 1
local number = args.from or (tonumber(found[3]) or (tonumber(found[2]) or 0) + 1) - 1
local turns, size = {}, 0
while number >= first and #turns < args.limit and size < BUDGET do
  table.insert(turns, call('HGET', name, int(number)) or '')
  size, number = size + #turns[#turns], number - 1
end
return {number >= first and number or 0, turns}
