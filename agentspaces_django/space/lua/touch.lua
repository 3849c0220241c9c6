-- Succeeds only on the group's primary. With `write`, it also gives a following WAIT something to wait for:
-- since Redis 7.2 that covers only the connection's own writes, and a script that is sent again makes none.
-- Args: write
if args.write then next_position() end
return 1
