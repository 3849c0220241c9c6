-- Reads envelopes.
-- Args: ids
-- Returns: an envelope or nil for each id, stopping early when the reply is large
local envelopes, size = {}, 0
for i, id in ipairs(args.ids) do
  envelopes[i] = call('GET', key.envelope .. id)
  size = size + #(envelopes[i] or '')
  if size > BUDGET then break end
end
return envelopes
