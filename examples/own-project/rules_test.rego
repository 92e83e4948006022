package gavel.rules_test

import data.gavel.rules

write(args) := {"tool": "write_file", "args": args, "context": {"project": "/work/app"}}

test_inside_the_project if {
	rules.deny == set() with input as write({"path": "/work/app/src/a.go"})
}

test_everything_else_is_denied[name] if {
	some name, args in {
		"a neighbour": {"path": "/work/app2/a.go"},
		"climbing out": {"path": "/work/app/../a.go"},
		"no path": {},
		"a list": {"path": ["/work/app/a.go"]},
	}
	count(rules.deny) == 1 with input as write(args)
}
