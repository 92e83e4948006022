package redis

import (
	"context"
	_ "embed"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/gavel-mcp/gavel/pdp/internal/block"
)

var (
	//go:embed lua/block.lua
	blockSource string

	blockScript   = script(blockSource)
	unblockScript = script(`return redis.call('HDEL', KEYS[2], ARGV[2])`)
	blocksScript  = script(`return redis.call('HGETALL', KEYS[2])`)
)

func (s *Store) blockKeys() []string { return []string{s.prefix + "blocks"} }

func blockField(calls block.Selector) string { return joinNames(calls.Server, calls.Tool, calls.Grant) }

// Block implements [block.Store].
func (s *Store) Block(ctx context.Context, b block.Block) error {
	value := joinNames(b.Reason, b.By, number(b.At.Unix()))
	added, err := s.do(ctx, s.script(blockScript, s.blockKeys(), blockField(b.Selector), value, strconv.Itoa(block.Max))).AsBool()
	if err == nil && !added {
		return block.ErrFull
	}
	return err
}

// Unblock implements [block.Store].
func (s *Store) Unblock(ctx context.Context, calls block.Selector) (removed bool, err error) {
	return s.do(ctx, s.script(unblockScript, s.blockKeys(), blockField(calls))).AsBool()
}

// Blocks implements [block.Store].
func (s *Store) Blocks(ctx context.Context) (blocks []block.Block, err error) {
	reply, err := s.do(ctx, s.script(blocksScript, s.blockKeys())).AsStrSlice()
	for pair := range slices.Chunk(reply, 2) {
		var b block.Block
		var at string
		if err := errors.Join(splitNames(pair[0], &b.Server, &b.Tool, &b.Grant), splitNames(pair[1], &b.Reason, &b.By, &at)); err != nil {
			return nil, err
		}
		seconds, err := strconv.ParseInt(at, 10, 64)
		if err != nil {
			return nil, err
		}
		b.At = time.Unix(seconds, 0).UTC()
		blocks = append(blocks, b)
	}
	return blocks, err
}
