// Package pdp is Gavel's decision service: it knows its callers, evaluates their policies with OPA,
// keeps the totals of their limits, and logs each decision. Call it in process through [PDP.Conn], or
// over gRPC with [PDP.Serve].
package pdp
