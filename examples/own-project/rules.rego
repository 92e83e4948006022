package gavel.rules

import data.gavel.lib

# The arguments that name what each tool changes.
targets := {"write_file": ["path"], "move_file": ["source", "destination"]}

# The function gets the argument's name. Given input.args[name] itself, a missing argument would make
# the whole rule undefined, in spite of the "not".
deny contains $"{name} must be an absolute path inside the project, and outside .git." if {
	some name in targets[input.tool]
	not is_in_project(name)
}

# Each library function is undefined for a path that is missing, relative or not a string, and so is
# this one if the proxy has no --context project=FOLDER.
is_in_project(name) if {
	lib.path_within(input.args[name], input.context.project)
	lib.path_matches(input.args[name], "**/.git/**") == false
}
