package gavel.rules

# A zone's name, unlike an offset, follows summer time.
zone := "Europe/Berlin"

any_time := {"list_customers"}

# The rule says when the office is open and denies the rest, so a time that is missing or is not a number denies.
deny contains $"{input.tool} runs only from 09:00 to 17:00 {zone}, Monday to Friday." if {
	not input.tool in any_time
	not office_is_open
}

office_is_open if {
	is_number(input.time_ns)
	not time.weekday([input.time_ns, zone]) in {"Saturday", "Sunday"}
	[hour, _, _] := time.clock([input.time_ns, zone])
	hour >= 9
	hour < 17
}
