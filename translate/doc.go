// Package translate reads a policy.json and compiles it to Rego. It also drafts one from a list of
// tools, and imports one. It uses no clock, network or state, and opens files only through a function that it is given.
//
// docs/policy.md describes the format.
package translate
