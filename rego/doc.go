// Package rego holds the Rego that every compiled policy shares: the order of the steps, and the
// library of functions under data.gavel.lib. It uses no custom built-ins, so stock OPA runs it.
//
// All of it is in the Rego package gavel, so that a policy and the library fit in one file. That
// file is what "opa fmt" is checked on: given one source file alone, it writes lib.x as lib["x"].
package rego
