-- Rings a bell in the named processes.
-- Args: processes, bell, note
for _, process in ipairs(args.processes) do tell(process, args.bell, args.note) end
return 1
