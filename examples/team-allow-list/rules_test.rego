package gavel.rules_test

import data.gavel.rules

teams := {"web": {"tools": ["list_issues"], "repos": ["acme/site"]}}

call(team, args) := {"tool": "list_issues", "grant": {"name": "ci", "labels": {"team": team}}, "args": args}

test_a_team_has_its_tools if {
	rules.allow with input as call("web", {}) with data.teams as teams
	not rules.allow with input as call("sales", {}) with data.teams as teams
}

test_a_missing_or_mistyped_repo_is_denied if {
	count(rules.deny) == 1 with input as call("web", {}) with data.teams as teams
	count(rules.deny) == 1 with input as call("web", {"repo": ["acme/site"]}) with data.teams as teams
}

test_every_team_in_the_data_has_both_lists if {
	count(data.teams) > 0
	every team in data.teams {
		is_array(team.tools)
		is_array(team.repos)
	}
}
