package store_test

import (
	"errors"
	"slices"
	"strconv"

	"github.com/gavel-mcp/gavel/pdp/internal/block"
)

var blocksSuite = map[string]func(f *fixture){
	"a block is replaced and removed by its own selector": func(f *fixture) {
		ctx := f.t.Context()
		wide := block.Block{Selector: block.Selector{Server: "a:b"}, Reason: "'; é\n:", By: "ops", At: f.now().UTC()}
		narrow := block.Block{Selector: block.Selector{Server: "a:b", Tool: "t"}, At: f.now().UTC()}
		f.check(errors.Join(f.Block(ctx, block.Block{Selector: wide.Selector}), f.Block(ctx, wide), f.Block(ctx, narrow)))
		for _, want := range []bool{true, false} {
			if removed, err := f.Unblock(ctx, narrow.Selector); removed != want || err != nil {
				f.t.Errorf("removed is %v, %v", removed, err)
			}
		}
		if blocks, err := f.Blocks(ctx); !slices.Equal(blocks, []block.Block{wide}) {
			f.t.Errorf("got %+v, %v", blocks, err)
		}
	},
	"blocks are bounded": func(f *fixture) {
		add := func(i int) error {
			return f.Block(f.t.Context(), block.Block{Selector: block.Selector{Tool: strconv.Itoa(i)}})
		}
		for i := range block.Max {
			f.check(add(i))
		}
		if f.check(add(0)); !errors.Is(add(block.Max), block.ErrFull) {
			f.t.Error("one more was taken")
		}
	},
}
