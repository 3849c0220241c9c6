-- Introduces a process to its group, founding the group if it is new. One that has a content key which the
-- group knows vouches for its others, so a key can be replaced.
-- Args: format, fingerprints
-- Returns: {the group's format, 1 if it knows one of the keys, maxmemory, maxmemory-policy}
--@include memory
call('HSETNX', key.meta, 'format', args.format)
local known = call('HGET', key.meta, 'fingerprints')
local welcome, new = not known, {known or nil}
for _, fingerprint in ipairs(args.fingerprints) do
  if known and string.find(known, fingerprint, 1, true) then welcome = true else table.insert(new, fingerprint) end
end
if welcome then call('HSET', key.meta, 'fingerprints', table.concat(new, ' ')) end
return {
  call('HGET', key.meta, 'format'), welcome and '1' or '',
  info('memory', 'maxmemory') or '0', info('memory', 'maxmemory_policy') or '',
}
