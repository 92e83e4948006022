package gavel.rules

import data.gavel.lib

limits contains {
	"counter": "refunded_to_customer",
	"key": customer,
	"increment": amount,
	"max": 500,
	"window": "day",
	"scope": "policy",
} if {
	input.tool == "create_refund"
}

# Without a customer or an amount, the limit above is undefined and would limit nothing.
deny contains "Give the customer's id, such as cus_123, and an amount of at least 0.01." if {
	input.tool == "create_refund"
	not is_countable
}

is_countable if {
	customer
	amount
}

# One spelling only: if the server took "cus_A" for "cus_a", each would have a budget of its own.
customer := lower(input.args.customer) if {
	is_string(input.args.customer)
	regex.match(`^cus_[A-Za-z0-9]{1,40}$`, input.args.customer)
}

# With a plain >=, any string, list or object would be "greater" than a number.
amount := input.args.amount if lib.gte(input.args.amount, 0.01)
