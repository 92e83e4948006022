package main

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/gavel-mcp/gavel/translate"
)

// isVisible is false for what a terminal acts on, and for what it shows as nothing or as a plain space.
func isVisible(r rune) bool {
	return unicode.IsPrint(r) && !unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector) && r != '\u2800'
}

// printable escapes what a terminal would act on. Agents and servers choose much of what is printed.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if isVisible(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}

func tableCell(text string) string { return cmp.Or(printable(text), "-") }

func printTable(out io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = tableCell(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// printJSON escapes what a terminal would act on, which only a string can hold.
func printJSON[T any](out io.Writer, value T) error {
	encoded, err := json.Marshal(value, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true), json.Deterministic(true))
	if err != nil {
		return err
	}
	var safe []byte
	for _, r := range string(encoded) + "\n" {
		if r == '\n' || isVisible(r) {
			safe = utf8.AppendRune(safe, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	_, err = out.Write(safe)
	return err
}

func printMessage(out io.Writer, message proto.Message) error {
	encoded, err := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(message)
	if err != nil {
		return err
	}
	return printJSON(out, jsontext.Value(encoded))
}

func printProblems(out io.Writer, severity string, problems []translate.Problem) {
	for _, problem := range problems {
		problem.Message = severity + ": " + problem.Message
		fmt.Fprintln(out, printable(problem.String()))
	}
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
