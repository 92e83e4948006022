package gavel.rules

forms := {
	"an AWS access key": `(AKIA|ASIA)[0-9A-Z]{16}`,
	"a GitHub token": `gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{22}`,
	"a Stripe key": `[sr]k_live_[A-Za-z0-9]{16}`,
	"a Gavel token": `gavel_[A-Z2-7]{52}`,
	"a private key": `-----BEGIN [A-Z ]*PRIVATE KEY`,
}

# The message names the kind of secret, and never repeats it.
deny contains $"The arguments hold {kind}. Leave it out." if {
	some kind, form in forms
	regex.match(form, text)
}

# All the arguments as one string, keys included. No name can be left out and no type swapped to get past it.
text := json.marshal(input.args)
