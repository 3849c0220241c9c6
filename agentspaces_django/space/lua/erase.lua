-- Deletes a conversation.
-- Args: conversation, life
-- Returns: 1 if it existed
--@include records
--@include conversations
mark_changed(args.conversation)
keep_at_least(key.changes, int(args.life))
return call('UNLINK', key.conversation .. args.conversation)
