package gavel.rules

# Undefined for a grant with no team, or an unknown one, which then gets nothing.
team := data.teams[input.grant.labels.team]

allow if input.tool in team.tools

deny contains "repo must be one of your team's repositories." if not repo_is_the_teams

# Membership is equality, so a repo that is missing or is not a string is in no list.
repo_is_the_teams if input.args.repo in team.repos
