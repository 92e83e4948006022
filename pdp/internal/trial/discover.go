package trial

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// discover returns the paths of the case files, and the names of the _test.rego files. A policy.json
// has all those in its folder and in "tests" there. NAME.json has NAME_test.json and NAME_test.rego.
// Either has the tests among and beside the files of its "rego".
func (t *trial) discover() (cases, units []string, err error) {
	stem := strings.TrimSuffix(t.policy.File, filepath.Ext(t.policy.File))
	for _, folder := range []string{".", "tests"} {
		entries, err := os.ReadDir(t.beside(folder))
		if info, statErr := os.Stat(t.beside(folder)); err != nil && !errors.Is(statErr, fs.ErrNotExist) && (statErr != nil || info.IsDir()) {
			return nil, nil, err
		}
		for _, entry := range entries {
			subject, kind := subjectOf(entry.Name())
			switch name := filepath.Join(folder, entry.Name()); {
			case kind == "" || strings.HasPrefix(subject, ".") || stem != "policy" && subject != stem:
			case stem == "policy" && subject != stem && kind == ".json" && exists(t.beside(subject+".json")): // Another policy's.
			case kind == ".json":
				cases = append(cases, t.beside(name))
			default:
				units = append(units, name)
			}
		}
	}
	sources := t.policy.Source.Sources()
	if sources == nil {
		return cases, units, nil
	}
	for name := range sources.Modules {
		if sibling := strings.TrimSuffix(name, filepath.Ext(name)) + "_test.rego"; exists(t.beside(sibling)) {
			units = append(units, sibling)
		}
	}
	units = append(units, sources.Tests...)
	slices.Sort(units)
	return cases, slices.Compact(units), nil
}

// subjectOf splits NAME_test.json, NAME.test.json or NAME_test.rego into NAME and the extension. That is "" for another file.
func subjectOf(file string) (subject, extension string) {
	for _, ending := range []string{"_test.json", ".test.json", "_test.rego"} {
		if start := len(file) - len(ending); start > 0 && strings.EqualFold(file[start:], ending) {
			return file[:start], filepath.Ext(ending)
		}
	}
	return "", ""
}

// policyOf returns the policy that a case file belongs to, or "" if path is no such file.
func policyOf(path string) string {
	subject, kind := subjectOf(filepath.Base(path))
	if kind != ".json" {
		return ""
	}
	folders := []string{filepath.Dir(path)}
	if absolute, err := filepath.Abs(path); err == nil && filepath.Base(filepath.Dir(absolute)) == "tests" {
		folders = append(folders, filepath.Join(folders[0], ".."))
	}
	for _, folder := range folders {
		for _, name := range []string{subject + ".json", "policy.json"} {
			if policy := filepath.Join(folder, name); exists(policy) {
				return policy
			}
		}
	}
	return ""
}

// policiesUnder returns the policies in and below a folder: each policy.json, and each NAME.json that has cases.
func policiesUnder(root string) (policies []string, err error) {
	err = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(root, name)
		switch _, kind := subjectOf(filepath.Base(name)); {
		case err != nil:
			return fmt.Errorf("searching %s: %w", root, err)
		case name != "." && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules"):
			if entry.IsDir() {
				return fs.SkipDir
			}
		case kind == ".json" && policyOf(path) != "":
			policies = append(policies, policyOf(path))
		case kind == ".json":
			return fmt.Errorf("%s is beside no policy, so its cases cannot run", path)
		case exists(filepath.Join(path, "policy.json")): // A link to a folder counts too.
			policies = append(policies, filepath.Join(path, "policy.json"))
		}
		return nil
	})
	slices.Sort(policies)
	return slices.Compact(policies), err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
