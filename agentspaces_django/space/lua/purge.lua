-- Deletes one page of the group's keys.
-- Args: cursor
-- Returns: {the next cursor, which is "0" at the end, keys deleted}
local page = call('SCAN', args.cursor, 'MATCH', prefix .. '*', 'COUNT', 500)
for _, name in ipairs(page[2]) do call('UNLINK', name) end
return {page[1], #page[2]}
