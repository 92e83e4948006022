package gavel.rules

reading := {"get", "list", "read", "search", "find", "describe"}

# A name with one of these says that the tool does something else too.
doubtful := {"and", "or", "then", "create", "delete", "remove", "replace", "set", "update", "write"}

# No argument is read and nothing is ordered. A rule that admits fails safely: undefined admits nothing.
allow if {
	words[0] in reading
	every word in words {
		not word in doubtful
	}
}

# list_files, list-files and listFiles all give ["list", "files"].
words := [lower(word) | some word in regex.find_n(`[A-Z]?[a-z]+|[A-Z]+`, input.tool, -1)]
