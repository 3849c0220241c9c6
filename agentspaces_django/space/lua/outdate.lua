-- Makes stale every query of an asset that was sent before now, whether or not it has its answer.
-- Args: asset
call('HSET', key.outdated, args.asset, int(next_position()))
return 1
