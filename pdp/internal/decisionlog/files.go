package decisionlog

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

const nameFormat = "decisions-%06d.jsonl"

// Files is the log in a state folder: numbered files, of which the highest is written.
//
// No file is ever renamed and a full file stays full, so processes need no lock to agree on
// where to write, and appending keeps their lines apart.
type Files struct {
	dir     string
	maxSize int64
	keep    int

	mu     sync.Mutex
	file   *os.File
	opened os.FileInfo
	closed bool
}

// NewFiles returns a writer that starts a new file after maxSize bytes, and keeps the newest keep.
func NewFiles(dir string, maxSize int64, keep int) *Files {
	return &Files{dir: dir, maxSize: maxSize, keep: keep}
}

// Write appends p to the current file, in one piece.
func (f *Files) Write(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return 0, os.ErrClosed
	}
	if !f.hasRoom() {
		if err := f.advance(); err != nil {
			return 0, err
		}
	}
	return f.file.Write(p)
}

// hasRoom asks by name, so that lines never go to a file that someone has moved or deleted.
func (f *Files) hasRoom() bool {
	if f.file == nil {
		return false
	}
	info, err := os.Stat(f.file.Name())
	return err == nil && os.SameFile(info, f.opened) && info.Size() < f.maxSize
}

func (f *Files) advance() error {
	if err := f.closeFile(); err != nil {
		return err
	}
	numbers, err := fileNumbers(f.dir)
	if err != nil {
		return err
	}
	current := 1
	if len(numbers) > 0 {
		current = numbers[len(numbers)-1]
		if info, err := os.Stat(filePath(f.dir, current)); err == nil && info.Size() >= f.maxSize {
			current++
		}
	}
	file, err := os.OpenFile(filePath(f.dir, current), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	f.file = file
	if f.opened, err = file.Stat(); err != nil {
		return err
	}
	for _, number := range numbers {
		if number <= current-f.keep {
			_ = os.Remove(filePath(f.dir, number)) // Another process got there first, or the next rotation will.
		}
	}
	return nil
}

// Close closes the current file. Later writes fail.
func (f *Files) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	return f.closeFile()
}

func (f *Files) closeFile() error {
	file := f.file
	if f.file = nil; file == nil {
		return nil
	}
	return file.Close()
}

func filePath(dir string, number int) string {
	return filepath.Join(dir, fmt.Sprintf(nameFormat, number))
}

// fileNumbers returns the numbers of the log's files, oldest first.
func fileNumbers(dir string) ([]int, error) {
	entries, err := os.ReadDir(dir)
	var numbers []int
	for _, entry := range entries {
		var number int
		if _, err := fmt.Sscanf(entry.Name(), "decisions-%d.jsonl", &number); err == nil && entry.Name() == fmt.Sprintf(nameFormat, number) {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}
