-- Stores the vectors that a caller made, unless Redis is nearly full, and ends its claims.
-- Args: digests, sealed (a vector for each, or none if it failed), token, life
--@include memory
local room = args.sealed[1] and not nearly_full(#args.sealed * #args.sealed[1])
for i, digest in ipairs(args.digests) do
  local name = key.vector .. digest
  if room then
    call('SET', name, '=' .. args.sealed[i], 'PX', int(args.life))
  elseif call('GET', name) == '?' .. args.token then
    call('DEL', name)
  end
end
return 1
