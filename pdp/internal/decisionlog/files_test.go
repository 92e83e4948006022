package decisionlog

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
)

func newLog(t *testing.T, dir string, keep int) *Log {
	t.Helper()
	files := NewFiles(dir, 2000, keep)
	t.Cleanup(func() { _ = files.Close() })
	return New(files)
}

func decide(t *testing.T, log *Log, id string) {
	t.Helper()
	if err := log.Decided(Decision{Header: Header{ID: id}, Tool: `{"v":`}); err != nil {
		t.Error(err)
	}
}

func all(t *testing.T, dir string, wantDamaged int) []Decision {
	t.Helper()
	decisions, damaged, err := Newest(InFolder(dir), 1000, func(Decision) bool { return true })
	if err != nil || damaged != wantDamaged {
		t.Fatalf("%d damaged lines: %v", damaged, err)
	}
	return decisions
}

// Writers share nothing but the folder, as processes do.
func TestRotationLosesNoLineOfAnyWriter(t *testing.T) {
	dir := t.TempDir()
	var writers sync.WaitGroup
	for w := range 8 {
		log := newLog(t, dir, 1000)
		writers.Go(func() {
			for i := range 50 {
				id := fmt.Sprint(w, "-", i)
				decide(t, log, id)
				if err := log.Ended([]Outcome{{Header{ID: id}, Ending{Outcome: id}}}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	seen := map[string]bool{}
	for _, d := range all(t, dir, 0) {
		seen[d.ID] = d.Outcome == d.ID
		if !seen[d.ID] {
			t.Errorf("%s has the outcome %q", d.ID, d.Outcome)
		}
	}
	if numbers, _ := fileNumbers(dir); len(seen) != 400 || len(numbers) < 20 {
		t.Errorf("%d decisions in %d files", len(seen), len(numbers))
	}
}

func TestOnlyTheNewestFilesAreKept(t *testing.T) {
	dir := t.TempDir()
	log := newLog(t, dir, 3)
	for i := range 200 {
		decide(t, log, fmt.Sprint(i))
	}
	decisions := all(t, dir, 0)
	if numbers, _ := fileNumbers(dir); len(numbers) != 3 || decisions[len(decisions)-1].ID != "199" {
		t.Errorf("kept files %v, ending with %+v", numbers, decisions[len(decisions)-1])
	}
}

func TestALineAfterATornOneIsRead(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filePath(dir, 1), []byte(`{"v":1,"type":"deci`), 0o600); err != nil {
		t.Fatal(err)
	}
	decide(t, newLog(t, dir, 3), "after")
	if decisions := all(t, dir, 1); len(decisions) != 1 || decisions[0].ID != "after" {
		t.Errorf("read %+v", decisions)
	}
}

func TestArgumentNamesAreBounded(t *testing.T) {
	dir := t.TempDir()
	names := strings.Fields(strings.Repeat("x"+strings.Repeat("é", 100)+" ", 70))
	if err := newLog(t, dir, 3).Decided(Decision{ArgumentNames: names}); err != nil {
		t.Fatal(err)
	}
	if d := all(t, dir, 0)[0]; len(d.ArgumentNames) != 64 || d.MoreArguments != 6 || d.ArgumentNames[0] != "x"+strings.Repeat("é", 63) {
		t.Errorf("logged %+v", d)
	}
}
