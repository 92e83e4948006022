package gavel.rules

limits contains {"counter": "c", "key": input.args.k, "max": 1, "window": 1e9}

marks["m"] := 1e9 if input.tool == "read"

deny contains "Marked." if {
	input.tool == "send"
	"m" in input.marks
}
