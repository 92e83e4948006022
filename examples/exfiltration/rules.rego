package gavel.rules

import data.gavel.lib

# For a day after its last private read, the grant carries this mark on every server.
marks["private"] := 86400 if reads_private_data

reads_private_data if input.tool in data.reads_private

# A path is private unless it is seen to be public, so one that is missing, relative or not a string marks too.
reads_private_data if {
	input.tool in data.reads_by_path
	not path_is_public
}

path_is_public if lib.path_within(input.args.path, data.public_folder)

# Any tool that is not known to stay inside may send something out, even a fetch: a URL can carry data.
deny contains "You have read private data, so you may not use tools that could send it out." if {
	"private" in input.marks
	not stays_inside
}

stays_inside if {
	some tools in [data.reads_by_path, data.reads_private, data.harmless]
	input.tool in tools
}
