-- Says whether a process is willing to take work for a bidder. Auctions wait only for those that are.
-- Args: topic, queue, process, willing, keep
local name = key.bidders .. args.topic
call(args.willing and 'SADD' or 'SREM', name, args.queue .. ' ' .. args.process)
call('PEXPIRE', name, int(args.keep.lanes))
if args.willing then call('ZADD', key.processes, 'NX', int(now), args.process) end
return 1
