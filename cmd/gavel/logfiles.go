package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const progressEvery = 2 * time.Second

// logFiles reads files as one log in UTF-8, and says from time to time how far it is.
type logFiles struct {
	io.Reader
	files []*os.File
	// size is negative if it is not known.
	size, read int64

	progress io.Writer
	due      time.Time
	// unfinished is set while a terminal's line is to be written over.
	unfinished bool
}

func openLog(paths []string, stdin io.Reader, progress io.Writer) (*logFiles, error) {
	log := &logFiles{progress: progress, due: time.Now().Add(progressEvery)}
	var parts []io.Reader
	add := func(in io.Reader) {
		parts = append(parts, transform.NewReader(io.TeeReader(in, log), unicode.BOMOverride(transform.Nop)), strings.NewReader("\n"))
	}
	sized := true
	for _, path := range paths {
		if path == "-" {
			add(stdin)
			sized = false
			continue
		}
		names, _ := fs.Glob(os.DirFS(path), "decisions-*.jsonl") // Only a malformed pattern fails.
		if len(names) == 0 {
			names = []string{""}
		} else if last := fmt.Sprintf("decisions-%06d.jsonl", len(names)); names[len(names)-1] != last {
			fmt.Fprintf(progress, "Warning: older files are gone from %s, and with them any totals and marks that they began.\n", printable(path))
		}
		for _, name := range names {
			file, info, err := openLogFile(filepath.Join(path, name))
			if err != nil {
				return nil, errors.Join(err, log.Close())
			}
			log.files, log.size, sized = append(log.files, file), log.size+info.Size(), sized && info.Mode().IsRegular()
			add(file)
		}
	}
	if log.Reader = io.MultiReader(parts...); !sized {
		log.size = -1
	}
	return log, nil
}

func openLogFile(path string) (*os.File, os.FileInfo, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, nil, err
	case info.IsDir():
		return nil, nil, fmt.Errorf("the folder %s has no decisions-*.jsonl", path)
	case strings.HasSuffix(path, ".gz"):
		return nil, nil, fmt.Errorf("%s is compressed; pipe it through zcat, and give - as the log", path)
	}
	file, err := os.Open(path)
	return file, info, err
}

// Write is told of what has been read.
func (l *logFiles) Write(read []byte) (int, error) {
	if l.read += int64(len(read)); time.Now().Before(l.due) {
		return len(read), nil
	}
	line := "Replaying: " + humanize.IBytes(uint64(l.read))
	if l.size > 0 {
		line += fmt.Sprintf(" of %s (%d%%)", humanize.IBytes(uint64(l.size)), min(100, 100*l.read/l.size))
	}
	if info, err := os.Stderr.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
		fmt.Fprintf(l.progress, "\r%-50s", line)
		l.due, l.unfinished = time.Now().Add(progressEvery/4), true
	} else {
		fmt.Fprintln(l.progress, line)
		l.due = time.Now().Add(5 * progressEvery)
	}
	return len(read), nil
}

func (l *logFiles) endProgress() {
	if l.unfinished {
		fmt.Fprintf(l.progress, "\r%50s\r", "")
	}
}

func (l *logFiles) Close() (err error) {
	for _, file := range l.files {
		err = errors.Join(err, file.Close())
	}
	return err
}
