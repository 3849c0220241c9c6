-- Retires the reactions that no one has run for too long, and drops what only they had yet to see.
-- Args: keep
-- Returns: 1 if work remains for another call
--@include feeds
for _, feed in ipairs(call('SRANDMEMBER', key.feeds, 20)) do
  local slowest = call('ZRANGE', key.readers .. feed, 0, 0)[1]
  local ran = slowest and tonumber(call('ZSCORE', key.lanes .. feed, slowest) or 0)
  if ran and ran < now - args.keep.lanes then
    call('ZREM', key.readers .. feed, slowest)
    return 1
  end
  if trim(feed) then return 1 end
  if not slowest then call('SREM', key.feeds, feed) end
end
return 0
