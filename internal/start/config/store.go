// A resolved file is named after its content, so all ranks of a node and all
// repeats of a launch share one, and racing writers write the same bytes.
//
// Nothing of rankshim outlives exec to remove it, so whoever adds a file clears
// out old ones. A file stays if it is among the most recently used, was used in
// the last hour (its job may still be waiting for ranks), or is named in the
// environment of a running process. Nothing is removed from a directory that the
// user chose, where the jobs of other nodes may have files.

package config

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rankshim/rankshim/internal/sys/atomicfile"
)

const (
	keepFiles = 500
	keepBytes = 64 << 20
	keepFor   = time.Hour

	sumBytes = 12
)

func storePath(dir string, content []byte, extension string) string {
	sum := sha256.Sum256(content)
	owner, name := "rankshim-config-"+strconv.Itoa(os.Geteuid()), fmt.Sprintf("%x%s", sum[:sumBytes], extension)
	path := filepath.Join(os.TempDir(), owner, name)
	if dir != "" {
		path = filepath.Join(dir, owner+"-"+name)
	}
	if absolute, err := filepath.Abs(path); err == nil { // the trainer may change directory
		return absolute
	}
	return path
}

// isOurs tells the names that storePath and write give from any others.
func isOurs(name string) bool {
	sum := strings.TrimSuffix(name, filepath.Ext(name))
	return len(sum) == 2*sumBytes && strings.Trim(sum, "0123456789abcdef") == "" || strings.HasPrefix(name, atomicfile.DraftPrefix)
}

// Path is where Write puts the resolved file, or "" if there is no config.
func (r *Result) Path() string { return r.path }

// Write stores the resolved file, if there is a config. Any number of
// processes may do so at once.
func (r *Result) Write() error {
	if r.path == "" {
		return nil
	}
	if err := r.write(); err != nil && r.chosenDir {
		return fmt.Errorf("cannot write the resolved config: %w; give --resolved-dir a directory that you can write to", err)
	} else if err != nil {
		return fmt.Errorf("cannot write the resolved config: %w; set TMPDIR to a directory of your own", err)
	}
	return nil
}

func (r *Result) write() error {
	dir := filepath.Dir(r.path)
	if r.chosenDir {
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return err
		}
	} else if err := makePrivate(dir, os.Geteuid()); err != nil {
		return err
	}
	// Leave a good copy in place: on NFS, replacing it would break its readers.
	if now := time.Now(); os.Chtimes(r.path, now, now) == nil {
		if stored, err := os.ReadFile(r.path); err == nil && bytes.Equal(stored, r.content) {
			return nil
		}
	}
	if !r.chosenDir {
		prune(dir) // first, in case the disk is full
	}
	return atomicfile.Replace(r.path, r.content)
}

// makePrivate creates dir, or checks one that exists: its name is predictable
// and /tmp is open to all, so someone else may have made it first.
func makePrivate(dir string, uid int) error {
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	switch {
	case !info.IsDir():
		return fmt.Errorf("%s is a link or a file, not a directory", dir)
	case !ok || int(stat.Uid) != uid:
		return fmt.Errorf("%s belongs to another user", dir)
	case info.Mode().Perm()&0o077 != 0:
		return fmt.Errorf("%s is open to other users (mode %o)", dir, info.Mode().Perm())
	}
	return nil
}

// prune does its best and never fails a launch.
func prune(dir string) {
	entries, _ := os.ReadDir(dir)
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && isOurs(info.Name()) {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var old []string
	var size int64
	for i, info := range files {
		if size += info.Size(); (i >= keepFiles || size > keepBytes) && time.Since(info.ModTime()) > keepFor {
			old = append(old, info.Name())
		}
	}
	if len(old) == 0 {
		return
	}

	// Reading the environment of a process stuck in the kernel blocks, as ps does.
	found := make(chan map[string]bool, 1)
	go func() { found <- namesInUse(dir) }()
	var inUse map[string]bool
	select {
	case inUse = <-found:
	case <-time.After(2 * time.Second):
	}
	if inUse == nil {
		return
	}
	for _, name := range old {
		path := filepath.Join(dir, name)
		// Look again: another launch may have taken it up meanwhile.
		if info, err := os.Lstat(path); err == nil && !inUse[name] && time.Since(info.ModTime()) > keepFor {
			_ = os.Remove(path)
		}
	}
}

// namesInUse returns the files of dir that end a variable of some running
// process, or nil if there is no telling.
func namesInUse(dir string) map[string]bool {
	environments, _ := filepath.Glob("/proc/[0-9]*/environ")
	if len(environments) == 0 {
		return nil
	}
	names := map[string]bool{}
	marker := []byte(filepath.Base(dir) + "/")
	for _, path := range environments {
		environment, _ := os.ReadFile(path) // another user's, or gone
		for _, tail := range bytes.Split(environment, marker)[1:] {
			name, _, _ := bytes.Cut(tail, []byte{0})
			names[string(name)] = true
		}
	}
	return names
}
