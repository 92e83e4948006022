//go:build unix

package replace

import (
	"cmp"
	"io/fs"
	"os"
	"syscall"
)

// keepOwner settles for the group, since only root can give a file away.
func keepOwner(file *os.File, old fs.FileInfo) error {
	owner, ok := old.Sys().(*syscall.Stat_t)
	if !ok || file.Chown(int(owner.Uid), int(owner.Gid)) == nil {
		return nil
	}
	return file.Chown(-1, int(owner.Gid))
}

// syncFolder makes a rename outlast a power loss.
func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return cmp.Or(folder.Sync(), folder.Close())
}
