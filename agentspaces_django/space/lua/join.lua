-- Publishes a deployment's agent cards, and marks its lanes as running.
-- Args: deck (a sealed entry, if any), lanes ({topic, lane, sifted queue or '', feeds}, ...), keep
--@include queues
if args.deck then
  -- Cards outlive their lanes, so that a handler which has stopped collecting work can be shown.
  local remembered = args.keep.lanes * 4
  shelve(args.deck, int(remembered))
  call('ZADD', key.decks, int(now), args.deck.id)
  call('ZREMRANGEBYSCORE', key.decks, '-inf', int(now - remembered))
end
for _, lane in ipairs(args.lanes) do
  call('ZADD', key.lanes .. lane[1], int(now), lane[2] .. ' ' .. lane[3])
  call('ZREMRANGEBYSCORE', key.lanes .. lane[1], '-inf', int(now - args.keep.lanes))
  call('PEXPIRE', key.lanes .. lane[1], int(args.keep.lanes))
  if lane[3] ~= '' then call('PEXPIRE', key.cursor .. lane[3], int(args.keep.lanes)) end
  call('PEXPIRE', key.bidders .. lane[1], int(args.keep.lanes))
  for _, feed in ipairs(lane[4]) do
    call('ZADD', key.readers .. feed, 'NX', int(next_position()), lane[2])
    call('ZADD', key.lanes .. feed, int(now), lane[2])
    call('ZREMRANGEBYSCORE', key.lanes .. feed, '-inf', int(now - args.keep.lanes))
    for _, name in ipairs({key.readers, key.lanes}) do call('PEXPIRE', name .. feed, int(args.keep.lanes)) end
    call('SADD', key.feeds, feed)
  end
end
return 1
