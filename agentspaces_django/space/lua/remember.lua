-- Adds a turn to a conversation, or replaces the turn that has its id.
-- Args: conversation, about, turn (its id), sealed, life, most (turns kept), id and token (of the take, if any)
-- Returns: ok, lost or cancelled
--@include records
--@include conversations
if args.token and not holds(load(args.id), args.token) then return loss(load(args.id)) end
local name = key.conversation .. args.conversation

local number = tonumber(call('HGET', name, args.turn)) or call('HINCRBY', name, 'last', 1)
local value = args.turn .. args.sealed
local growth = #value - call('HSTRLEN', name, int(number))
call('HSET', name, int(number), value, args.turn, int(number), 'about', args.about, 'updated', int(now))
call('HSETNX', name, 'created', int(now))
call('HSETNX', name, 'first', 1)

-- More than one goes when the limit has been lowered.
local first = tonumber(call('HGET', name, 'first'))
for old = first, math.min(number - args.most, first + 99) do
  local oldest = call('HGET', name, int(old)) or ''
  call('HDEL', name, int(old), string.sub(oldest, 1, 32))
  call('HINCRBY', name, 'first', 1)
  growth = growth - #oldest
end
call('HINCRBY', name, 'size', int(growth))
call('PEXPIRE', name, int(args.life))
mark_changed(args.conversation)
keep_at_least(key.changes, int(args.life))
return 'ok'
