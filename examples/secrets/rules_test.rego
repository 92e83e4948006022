package gavel.rules_test

import data.gavel.rules

# Put together here, so that no scanner takes this file for a leak.
key := concat("", ["AKIA", "ABCDEFGHIJKLMNOP"])

test_found_wherever_it_is[name] if {
	some name, args in {
		"a value": {"body": $"export KEY={key}"},
		"deep in a list": {"files": [{"lines": [1, key]}]},
		"a key": {"env": {key: true}},
	}
	rules.deny == {"The arguments hold an AWS access key. Leave it out."} with input as {"args": args}
}

test_other_arguments_pass if {
	rules.deny == set() with input as {"args": {"body": "AKIA is a prefix", "count": 3}}
	rules.deny == set() with input as {"args": {}}
}
