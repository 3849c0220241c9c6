-- A conversation is a hash:
--   about     its sealed name, owner and agent     created, updated   times
--   first, last   the numbers of its turns         size      bytes in its turns
--   <number>  a turn's id, of 32 characters, and then its sealed messages
--   <id>      that turn's number

-- Asks for the conversation's row in the database to be brought up to date.
local function mark_changed(conversation)
  call('ZADD', key.changes, int(next_position()), conversation)
end
