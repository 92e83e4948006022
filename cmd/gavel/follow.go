package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	gavelv1 "github.com/gavel-mcp/gavel/proto/gavel/v1"
)

const (
	followEvery = 250 * time.Millisecond
	// maxShown bounds the memory of which decisions have been printed. A repeat comes soon after its first.
	maxShown = 1 << 17
)

// follower prints decisions as they reach the store. It asks again and again, so it goes on from the
// same place through whichever replica answers.
type follower struct {
	cmd     *cobra.Command
	admin   gavelv1.AdminServiceClient
	asJSON  bool
	shown   *lru.Cache[string, struct{}]
	widths  []int
	dropped uint64
}

func followLog(cmd *cobra.Command, service *target, request *gavelv1.ListDecisionsRequest, asJSON bool) (err error) {
	ctx, stop := untilStopped(cmd.Context())
	defer stop()
	conn, err := service.connectToState()
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, conn.Close()) }()
	f := follower{cmd: cmd, admin: gavelv1.NewAdminServiceClient(conn), asJSON: asJSON}
	f.shown, _ = lru.New[string, struct{}](maxShown) // Only a size below 1 fails.

	for away := false; ; {
		progressed, err := f.next(ctx, request)
		passing := request.After != nil && (status.Code(err) == codes.Unavailable || status.Code(err) == codes.DeadlineExceeded)
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil && !passing:
			return err
		case err != nil && !away:
			cmd.PrintErrf("Waiting for the service: %s\n", printable(status.Convert(err).Message()))
		}
		if away = err != nil; !progressed {
			time.Sleep(followEvery)
		}
	}
}

// next prints one response, and moves request past it.
func (f *follower) next(ctx context.Context, request *gavelv1.ListDecisionsRequest) (progressed bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, askTime)
	defer cancel()
	list, err := f.admin.ListDecisions(ctx, request)
	if err != nil {
		return false, err
	}
	printGaps(f.cmd, list, f.dropped, request.After != nil)
	progressed = list.GetPosition() > request.GetAfter()
	request.After, f.dropped = new(list.GetPosition()), list.GetDroppedLines()
	for _, entry := range list.GetEntriesJson() {
		id, row, err := logRow(entry)
		if repeated, _ := f.shown.ContainsOrAdd(id, struct{}{}); err == nil && !repeated {
			err = f.print(f.cmd.OutOrStdout(), entry, row)
		}
		if err != nil {
			return false, err
		}
	}
	return progressed, nil
}

// print widens the columns as it goes, since it cannot see the rows to come.
func (f *follower) print(out io.Writer, entry string, row []string) error {
	if f.asJSON {
		_, err := fmt.Fprintln(out, entry)
		return err
	}
	rows := [][]string{row}
	if f.widths == nil {
		f.widths, rows = []int{20, 6, 12, 12, 20, 9, 0}, [][]string{logHeader, row}
	}
	var text []byte
	for _, row := range rows {
		for i, cell := range row {
			cell = tableCell(cell)
			f.widths[i] = max(f.widths[i], min(len(cell), 40))
			text = fmt.Appendf(text, "%-*s  ", f.widths[i], cell)
		}
		text = append(bytes.TrimRight(text, " "), '\n')
	}
	_, err := out.Write(text)
	return err
}
