// Package gavelv1 is Gavel's gRPC contract. The .proto files beside this one are the reference.
package gavelv1
