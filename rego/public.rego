package gavel

# ---- Library: for a policy's own Rego, with lib.number, lib.clean_path and lib.path_within. ----

# Each is undefined unless both values are numbers, or strings that are exactly numbers.
lib.lt(a, b) := lib.number(a) < lib.number(b)

lib.lte(a, b) := lib.number(a) <= lib.number(b)

lib.gt(a, b) := lib.number(a) > lib.number(b)

lib.gte(a, b) := lib.number(a) >= lib.number(b)

# Whether the cleaned path matches in any letter case. /a/** matches /a too, and /a/**/b matches /a/b.
lib.path_matches(path, pattern) := glob.match(spelled, ["/"], lower(upper(lib.as_folder(path)))) if {
	names := split(trim_suffix(lower(upper(lib.clean_glob(pattern))), "/"), "/")
	spelled := concat("", [object.get({"**": "{**/,}"}, name, concat("", [name, "/"])) | some name in names])
}

lib.clean_glob(pattern) := substring(lib.clean_path(concat("", ["/", pattern])), 1, -1) if {
	startswith(lib.text(pattern), "**")
} else := lib.clean_path(pattern)
