package gavel.rules

reading := {"get", "list", "read", "search", "find", "describe", "info", "status"}

changing := {
	"add", "clear", "create", "delete", "drop", "edit", "exec", "execute", "mark", "move",
	"remove", "replace", "reset", "run", "send", "set", "update", "write",
}

# No argument is read and nothing is ordered. A rule that admits fails safely: undefined admits nothing.
allow if {
	count(words & reading) > 0
	count(words & changing) == 0
}

# list_files, list-files and listFiles all give {"list", "files"}.
words contains lower(word) if {
	some word in regex.find_n(`[A-Z]?[a-z]+|[A-Z]+`, input.tool, -1)
}
