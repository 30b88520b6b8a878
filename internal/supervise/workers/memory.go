package workers

// Whether a SIGKILL came from the kernel, for want of memory. The workers share
// our cgroup, which counts such kills; failing that, a peak near the limit tells.

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

// ownCgroup lists the directories of our memory cgroup and its ancestors, nearest first.
func ownCgroup() []string {
	text, _ := os.ReadFile("/proc/self/cgroup")
	return cgroupDirs("/sys/fs/cgroup", string(text))
}

func cgroupDirs(mount, membership string) (dirs []string) {
	group := "/"
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) == 3 && slices.Contains(strings.Split(fields[1], ","), "memory") { // version 1
			mount, group = path.Join(mount, "memory"), fields[2]
			break
		} else if len(fields) == 3 && fields[1] == "" {
			group = fields[2]
		}
	}
	for group = path.Clean("/" + group); group != "/"; group = path.Dir(group) {
		dirs = append(dirs, path.Join(mount, group))
	}
	return append(dirs, mount)
}

// number reads the number after a label in a file, or with no label the first.
func number(file, label string) (n int64, ok bool) {
	text, _ := os.ReadFile(file)
	fields := strings.Fields(string(text))
	i := slices.Index(fields, label) + 1
	if i >= len(fields) || i == 0 && label != "" {
		return 0, false
	}
	n, err := strconv.ParseInt(fields[i], 10, 64)
	return n, err == nil
}

func oomKills(cgroup []string) int {
	for _, dir := range cgroup {
		for _, file := range []string{"memory.events", "memory.oom_control"} {
			if n, ok := number(path.Join(dir, file), "oom_kill"); ok {
				return int(n)
			}
		}
	}
	return 0
}

// outOfMemory explains a SIGKILL, or returns "".
func outOfMemory(cgroup []string, killsBefore int, peak int64) string {
	limit, _ := number("/proc/meminfo", "MemTotal:")
	limit <<= 10
	for _, dir := range cgroup {
		for _, file := range []string{"memory.max", "memory.limit_in_bytes"} {
			if n, ok := number(path.Join(dir, file), ""); ok && (n < limit || limit == 0) {
				limit = n
			}
		}
	}
	usage := fmt.Sprintf("(it peaked at %d MiB, and the limit is %d MiB); ask for more memory, or use less", peak>>20, limit>>20)
	switch {
	case oomKills(cgroup) > killsBefore:
		return "out of memory, as its cgroup shows " + usage
	case limit > 0 && peak >= limit/10*9:
		return "probably out of memory " + usage
	}
	return ""
}
