package replace

import (
	"io/fs"
	"os"
)

// On Windows a new file has its folder's permissions, and a folder cannot be synced.

func keepOwner(*os.File, fs.FileInfo) error { return nil }

func syncFolder(string) error { return nil }
