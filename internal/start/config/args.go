// The files that the trainer's arguments name.

package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// A use is an argument that ends in a path.
type use struct{ arg, path string }

// uses lists what may be a path in each argument: all of it, or what follows an =.
func uses(args []string) (all []use) {
	for _, arg := range args {
		for path, more := arg, true; more; _, path, more = strings.Cut(path, "=") {
			if len(path) < syscall.PathMax {
				all = append(all, use{arg, path})
			}
		}
	}
	return all
}

func usesOf(file string, args []string) (found []use) {
	own, err := os.Stat(file)
	for _, u := range uses(args) {
		if info, _ := os.Stat(u.path); err == nil && info != nil && os.SameFile(own, info) {
			found = append(found, u)
		}
	}
	return found
}

// configsAmong lists each file once, whatever the paths to it. That includes one within a longer
// argument, such as the script of sh -c: rankshim cannot replace it, but must know that the trainer reads it.
func configsAmong(args []string) (files, absent []string) {
	var paths []string
	for _, u := range uses(args) {
		paths = append(paths, u.path)
	}
	whole := len(paths)
	for _, arg := range args {
		paths = append(paths, strings.FieldsFunc(arg, func(r rune) bool { return strings.ContainsRune(whiteSpace+`'"=,;@<([])`, r) })...)
	}
	seen := map[[2]uint64]bool{}
	for i, path := range paths {
		if !hasConfigExtension(path) {
			continue
		}
		var stat syscall.Stat_t
		if syscall.Stat(path, &stat) != nil || stat.Mode&syscall.S_IFMT != syscall.S_IFREG {
			if i < whole && !strings.Contains(path, "=") {
				absent = append(absent, brief(path))
			}
		} else if id := [2]uint64{stat.Dev, stat.Ino}; !seen[id] {
			files, seen[id] = append(files, path), true
		}
	}
	return files, absent
}

func hasConfigExtension(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json", ".toml"}, strings.ToLower(filepath.Ext(path)))
}
