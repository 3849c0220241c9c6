-- Stores chunks of streamed replies, and hands each to its caller. A stream belongs to the take that began it.
-- Args: chunks ({id, token, number, envelope, blob, caller}, ...), life
-- Returns, for each chunk: ok, lost, cancelled, or late when another take began the stream
--@include records
local function add(chunk)
  local record, name = load(chunk.id), key.chunks .. chunk.id
  if not holds(record, chunk.token) then return loss(record) end
  call('HSETNX', name, 'token', chunk.token)
  if call('HGET', name, 'token') ~= chunk.token then return 'late' end
  call('HSET', name, chunk.number, chunk.envelope)
  call('PEXPIRE', name, int(args.life))
  if chunk.blob then call('PEXPIRE', key.blob .. chunk.blob, int(args.life)) end
  tell(chunk.caller, 'chunk:' .. chunk.id, {chunk.number, chunk.envelope})
  return 'ok'
end

local replies = {}
for i, chunk in ipairs(args.chunks) do replies[i] = add(chunk) end
return replies
