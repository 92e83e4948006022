package gavel.rules_test

import data.gavel.rules

refund(args) := {"tool": "create_refund", "args": args}

test_the_limit_is_the_customers if {
	call := refund({"customer": "cus_1", "amount": 20})
	some limit in rules.limits with input as call
	[limit.key, limit.increment] == ["cus_1", 20]
	rules.deny == set() with input as call
}

test_what_cannot_be_counted_is_denied[name] if {
	some name, args in {
		"no amount": {"customer": "cus_1"},
		"no customer": {"amount": 20},
		"a word for an amount": {"customer": "cus_1", "amount": "all"},
		"a list of customers": {"customer": ["cus_1"], "amount": 20},
	}
	count(rules.deny) == 1 with input as refund(args)
}
