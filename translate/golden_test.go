package translate_test

import (
	"bytes"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/format"
	"github.com/rogpeppe/go-internal/diff"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/gavel-mcp/gavel/rego"
	"github.com/gavel-mcp/gavel/translate"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	files, err := filepath.Glob(pattern)
	if err != nil || len(files) == 0 {
		t.Fatalf("no files match %s: %v", pattern, err)
	}
	return files
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func parse(t *testing.T, content []byte) *translate.Policy {
	t.Helper()
	return parseAs(t, "policy.json", content)
}

func parseAs(t *testing.T, path string, content []byte) *translate.Policy {
	t.Helper()
	policy, err := translate.ParseWith(path, bytes.NewReader(content), os.Open)
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

// examples returns the path of each example policy.
func examples(t *testing.T) []string {
	t.Helper()
	return slices.Concat(glob(t, "../examples/*/policy.json"), glob(t, "../examples/policies/*.json"))
}

func matchGolden(t *testing.T, path string, got []byte) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, got, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if want := read(t, path); !bytes.Equal(got, want) {
		t.Errorf("%s", diff.Diff(path, want, "got", got))
	}
}

// compile also checks that the file is formatted, and passes OPA's strict mode.
func compile(t *testing.T, path string) []byte {
	t.Helper()
	source, err := parseAs(t, path, read(t, path)).Rego()
	if err != nil {
		t.Fatal(err)
	}
	formatted, err := format.Source("policy.rego", source)
	if err != nil || !bytes.Equal(formatted, source) {
		t.Errorf("%s is not formatted: %v\n%s", path, err, diff.Diff("compiled", source, "formatted", formatted))
	}
	compiler := ast.NewCompiler().WithStrict(true)
	if compiler.Compile(map[string]*ast.Module{"policy.rego": ast.MustParseModule(string(source))}); compiler.Failed() {
		t.Errorf("%s: %v", path, compiler.Errors)
	}
	return source
}

func TestCompiledRego(t *testing.T) {
	for _, path := range glob(t, "testdata/compile/*.json") {
		own, found := bytes.CutSuffix(compile(t, path), []byte(rego.Library()))
		if !found {
			t.Fatalf("%s does not end with the library as it is written", path)
		}
		matchGolden(t, strings.TrimSuffix(path, ".json")+".rego", own)
	}
}

func TestExamplesCompile(t *testing.T) {
	for _, path := range examples(t) {
		compile(t, path)
	}
}

// answerCases rewrites NAME.out after each file of an archive that has the extension.
func answerCases(t *testing.T, path, extension string, answer func(cases *txtar.Archive, file txtar.File) string) {
	t.Helper()
	cases := txtar.Parse(read(t, path))
	answered := &txtar.Archive{Comment: cases.Comment}
	for _, file := range cases.Files {
		if name, isCase := strings.CutSuffix(file.Name, extension); isCase {
			answered.Files = append(answered.Files, file, txtar.File{Name: name + ".out", Data: []byte(answer(cases, file))})
		} else if !strings.HasSuffix(file.Name, ".out") {
			answered.Files = append(answered.Files, file)
		}
	}
	matchGolden(t, path, txtar.Format(answered))
}

func TestProblems(t *testing.T) {
	for _, path := range glob(t, "testdata/problems/*.txtar") {
		answerCases(t, path, ".json", func(_ *txtar.Archive, file txtar.File) string { return problems(t, file) })
	}
}

func problems(t *testing.T, file txtar.File) string {
	t.Helper()
	policy, err := translate.Parse(file.Name, bytes.NewReader(file.Data))
	if invalid, ok := errors.AsType[*translate.InvalidError](err); ok {
		return invalid.Error()
	}
	if err != nil {
		t.Fatal(err)
	}
	lines := []string{"valid"}
	for _, warning := range policy.Warnings() {
		lines = append(lines, warning.String())
	}
	return strings.Join(lines, "\n")
}
