package main

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
)

// askTime bounds a command's wait for a service that accepts connections and never answers.
const askTime = 30 * time.Second

// ask connects, makes one call and disconnects.
func ask[Response any](cmd *cobra.Command, connect func() (connection, error), call func(context.Context, grpc.ClientConnInterface) (Response, error)) (response Response, err error) {
	conn, err := connect()
	if err != nil {
		return response, err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), askTime)
	defer cancel()
	response, err = call(ctx, conn)
	return response, cmp.Or(err, conn.Close())
}
