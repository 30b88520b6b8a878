// Nothing of rankshim outlives exec to remove a resolved file, so whoever adds one
// clears out old ones. One stays if it is among the most recently used, was used in
// the last hour (its job may still be waiting for ranks), or is named in the
// environment of a running process. Nothing is removed from a directory that the
// user chose, where the jobs of other nodes may have files.

package config

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	keepFiles = 200
	keepFor   = time.Hour
)

// isOurs tells a name that starts with a digest from any other.
func isOurs(name string) bool {
	sum := strings.TrimSuffix(name, filepath.Ext(name))
	return len(sum) == 2*sumBytes && strings.Trim(sum, "0123456789abcdef") == ""
}

// prune does its best and never fails a launch.
func prune(dir string) {
	entries, _ := os.ReadDir(dir)
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && isOurs(info.Name()) {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	recent := func(info fs.FileInfo) bool { return time.Since(info.ModTime()) <= keepFor }
	old := slices.DeleteFunc(files[min(len(files), keepFiles):], recent)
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
	for _, file := range old {
		path := filepath.Join(dir, file.Name())
		// Look again: another launch may have taken it up meanwhile.
		if info, err := os.Lstat(path); err == nil && !inUse[file.Name()] && !recent(info) {
			_ = os.RemoveAll(path) // it follows no link
		}
	}
}

// namesInUse returns the entries of dir that are in a variable of some running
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
			names[string(tail[:max(bytes.IndexAny(tail, "/\x00"), 0)])] = true
		}
	}
	return names
}
