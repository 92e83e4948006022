// Package replace rewrites an operator's file in one step.
package replace

import (
	"cmp"
	"os"
	"path/filepath"
)

// File shows readers the old text or the new, whatever happens meanwhile.
// If last is not nil, it is called when only the renaming is left, and may stop that.
func File(path string, text []byte, last func() error) error {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }() // After the rename there is nothing to remove.
	if old, statErr := os.Stat(path); statErr == nil {
		// A service that could no longer read the file would never see the change.
		err = cmp.Or(keepOwner(file, old), file.Chmod(old.Mode().Perm()))
	}
	_, writeErr := file.Write(text)
	if err := cmp.Or(err, writeErr, file.Sync(), file.Close()); err != nil {
		return err
	}
	if last != nil {
		if err := last(); err != nil {
			return err
		}
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	return syncFolder(filepath.Dir(path))
}
