package gavel.rules_test

import data.gavel.rules

read(args) := {"tool": "read_text_file", "args": args, "marks": []}

test_a_public_file_leaves_no_mark if {
	not rules.marks.private with input as read({"path": "/srv/public/faq.md"})
}

test_any_other_path_marks[name] if {
	some name, args in {
		"private": {"path": "/srv/hr/pay.csv"},
		"climbing out": {"path": "/srv/public/../hr/pay.csv"},
		"no path": {},
		"a list": {"path": ["/srv/public/faq.md"]},
	}
	rules.marks.private > 0 with input as read(args)
}

test_only_a_marked_grant_is_stopped if {
	rules.deny == set() with input as {"tool": "send_email", "marks": []}
	count(rules.deny) == 1 with input as {"tool": "send_email", "marks": ["private"]}
}
