-- Says that a process with model calls in flight lives, and what to record for them if it dies.
-- Args: process, guesses (settlements, see metering.lua)
--@include metering
for _, guess in ipairs(args.guesses) do
  if not is_settled(args.process, guess.id) then keep_hold(args.process, {guess = guess}) end
end
call('ZADD', key.meters, 'XX', int(now), args.process)
call('HDEL', key.meters_missing, args.process)
return 1
