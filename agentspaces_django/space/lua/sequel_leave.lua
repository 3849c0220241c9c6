-- Keeps a sealed entry back until a task has ended. A name that is waiting already is left as it is.
-- Args: name, task, entry (see `place`)
-- Returns: 1
--@include blobs
if call('HSETNX', key.sequels, args.name, cmsgpack.pack({args.task, args.entry})) == 1 then
  pin(args.entry.blob)
  call('ZADD', key.sequels_seen, int(now), args.name)
end
return 1
