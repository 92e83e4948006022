// Package translate reads a policy.json and compiles it to Rego. It uses no clock, network or state.
//
// docs/policy.md describes the format.
package translate
