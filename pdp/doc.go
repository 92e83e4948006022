// Package pdp is Gavel's decision service: it evaluates a policy with OPA, keeps the totals of its
// limits, and logs each decision. Call it in process through [PDP.Conn], or over gRPC with [PDP.Serve].
package pdp
