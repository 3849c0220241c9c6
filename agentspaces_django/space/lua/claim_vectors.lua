-- Reads cards' vectors. Each that is missing is left to one caller to make, for a while.
-- Args: digests, token, patience (ms that a claim lasts), life (ms that a vector stays after it was last read)
-- Returns: for each digest, the sealed vector, or 1 if the caller is to make it, or 0 if another is
local found = {}
for i, digest in ipairs(args.digests) do
  local name = key.vector .. digest
  local value = call('SET', name, '?' .. args.token, 'NX', 'GET', 'PX', int(args.patience))
  if not value or value == '?' .. args.token then
    found[i] = 1
  elseif string.sub(value, 1, 1) == '?' then
    found[i] = 0
  else
    call('PEXPIRE', name, int(args.life))
    found[i] = string.sub(value, 2)
  end
end
return found
