package gavel.rules_test

import data.gavel.rules

test_admitted[tool] if {
	some tool in ["list_files", "getUser", "describe-table", "READ_FILE"]
	rules.allow with input as {"tool": tool}
}

test_not_admitted[tool] if {
	some tool in ["write_file", "get_or_create", "findAndReplace", "forget", "purge_list", "get_and_destroy"]
	not rules.allow with input as {"tool": tool}
}

test_no_name_admits_nothing if {
	not rules.allow with input as {}
}
