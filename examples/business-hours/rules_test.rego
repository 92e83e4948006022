package gavel.rules_test

import data.gavel.rules

refund_at(text) := {"tool": "create_refund", "time_ns": time.parse_rfc3339_ns(text)}

test_open_on_a_weekday if {
	rules.deny == set() with input as refund_at("2030-01-07T12:00:00Z")
}

test_closed_on_sunday if {
	count(rules.deny) == 1 with input as refund_at("2030-01-06T12:00:00Z")
}

test_closed_without_a_usable_time if {
	count(rules.deny) == 1 with input as {"tool": "create_refund"}
	count(rules.deny) == 1 with input as {"tool": "create_refund", "time_ns": "noon"}
}
