-- Writes what a reaction made of its feeds' items, and moves its cursors. An item behind them is not repeated.
-- Args: feeds, lane, entries (each with `at`, its item's position, and `feed`; or neither), cursor, keep
--@include gatherings
local cursors = {}
for i, feed in ipairs(args.feeds) do
  cursors[i] = tonumber(call('ZSCORE', key.readers .. feed, args.lane)) or math.huge
end
for _, entry in ipairs(args.entries) do
  if not entry.at or entry.at > cursors[entry.feed] then offer(entry) else abandon(entry.blob) end
end
for _, feed in ipairs(args.feeds) do
  call('ZADD', key.readers .. feed, 'XX', 'GT', int(args.cursor), args.lane)
  trim(feed)
end
return 1
