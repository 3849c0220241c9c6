-- Introduces a process to its group, founding the group if it is new.
-- Args: format, fingerprint
-- Returns: {the group's format, its key fingerprint, maxmemory, maxmemory-policy}
--@include memory
call('HSETNX', key.meta, 'format', args.format)
call('HSETNX', key.meta, 'fingerprint', args.fingerprint)
local found = call('HMGET', key.meta, 'format', 'fingerprint')
return {found[1], found[2], info('memory', 'maxmemory') or '0', info('memory', 'maxmemory_policy') or ''}
