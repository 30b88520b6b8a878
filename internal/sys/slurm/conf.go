package slurm

// slurm.conf, as far as this node shows it.

import (
	"iter"
	"os"
	"path/filepath"
	"strings"
)

// ConfLines yields the lines without their comments, and those of included files in their place.
func ConfLines() iter.Seq[string] {
	return func(yield func(string) bool) {
		// The last is where a node without a file of its own keeps the controller's.
		for _, path := range []string{os.Getenv("SLURM_CONF"), "/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf"} {
			if _, err := os.Stat(path); err == nil {
				confLines(path, 0, yield)
				return
			}
		}
	}
}

func confLines(path string, depth int, yield func(string) bool) (more bool) {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(strings.ReplaceAll(string(text), "\\\n", " ")) {
		line, _, _ = strings.Cut(line, "#")
		if f := strings.Fields(line); len(f) == 2 && strings.EqualFold(f[0], "include") && depth < 4 {
			if !filepath.IsAbs(f[1]) {
				f[1] = filepath.Join(filepath.Dir(path), f[1])
			}
			more = confLines(f[1], depth+1, yield)
		} else {
			more = yield(line)
		}
		if !more {
			return false
		}
	}
	return true
}

// Settings returns the value of each key that has a line of its own, or "".
func Settings(keys ...string) []string {
	values := make([]string, len(keys))
	for line := range ConfLines() {
		name, value, _ := strings.Cut(line, "=")
		for i, key := range keys {
			if strings.EqualFold(strings.TrimSpace(name), key) {
				values[i] = strings.Trim(value, "\" \t\r\n")
			}
		}
	}
	return values
}
