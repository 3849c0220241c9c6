-- Lists the embedders that peers have searched with lately, and notes the caller's if it is given.
-- Args: life, and perhaps digest and sealed
-- Returns: {{digest, sealed, ms since it was noted}, ...}
if args.digest then
  call('HSET', key.embedders, args.digest, cmsgpack.pack({now, args.sealed}))
  call('PEXPIRE', key.embedders, int(args.life))
end
local found, fields = {}, call('HRANDFIELD', key.embedders, 200, 'WITHVALUES')
for i = 1, #fields, 2 do
  local noted = cmsgpack.unpack(fields[i + 1])
  if now - noted[1] > args.life then
    call('HDEL', key.embedders, fields[i])
  else
    table.insert(found, {fields[i], noted[2], now - noted[1]})
  end
end
return found
