-- Reads a gathering, and a page of its parts in order of arrival.
-- Args: id, after (how many to skip), limit
-- Returns: nil, or {state, its terms (see gatherings.lua), the time, its envelope or '', {part, ...}}
--@include records
local record = load(args.id)
if not (record and record.gathers) then return false end
local parts, size = {}, 0
for number = args.after + 1, math.min(record.gathers.count, args.after + args.limit) do
  table.insert(parts, call('HGET', key.parts .. args.id, int(number)) or '')
  size = size + #parts[#parts]
  if size > BUDGET then break end
end
local envelope = args.after == 0 and call('GET', key.envelope .. args.id) or ''
return {record.state, cmsgpack.pack(record.gathers), now, envelope, parts}
