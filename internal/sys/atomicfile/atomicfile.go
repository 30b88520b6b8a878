// Package atomicfile writes files that no reader ever sees half written.
package atomicfile

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// DraftPrefix begins the name of a file that is still being written.
const DraftPrefix = ".partial-"

// Replace writes a file that only its owner may read.
func Replace(path string, data []byte) error {
	return publish(path, func(draft string) error { return os.WriteFile(draft, data, 0o600) }, os.Rename)
}

// Create is Replace, but fails with [fs.ErrExist] if another writer was first.
func Create(path string, data []byte) error {
	return publish(path, func(draft string) error { return os.WriteFile(draft, data, 0o600) }, link)
}

// Try finds out whether such a file could be written, and leaves none.
func Try(path string, data []byte) error {
	return publish(path, func(draft string) error { return os.WriteFile(draft, data, 0o600) }, func(string, string) error { return nil })
}

// Symlink makes or replaces a symbolic link.
func Symlink(target, path string) error {
	return publish(path, func(draft string) error { return os.Symlink(target, draft) }, os.Rename)
}

func publish(path string, write func(draft string) error, move func(draft, path string) error) error {
	draft := filepath.Join(filepath.Dir(path), DraftPrefix+rand.Text())
	defer func() { _ = os.Remove(draft) }()
	if err := write(draft); err != nil {
		return err
	}
	return move(draft, path)
}

func link(draft, path string) error {
	err := os.Link(draft, path)
	if err == nil || errors.Is(err, fs.ErrExist) {
		return err
	}
	if _, err := os.Lstat(path); err == nil { // on a file system without links
		return fs.ErrExist
	}
	return os.Rename(draft, path)
}
