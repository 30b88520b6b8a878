package workers

// Whether a SIGKILL came from the kernel, for want of memory. The workers share
// our cgroup, which counts such kills; failing that, a peak near the limit tells.

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/rankshim/rankshim/internal/sys/kernelfs"
)

// ownCgroup lists the directories of our memory cgroup and its ancestors, nearest first.
func ownCgroup() []string {
	return cgroupDirs("/sys/fs/cgroup", kernelfs.Read("/proc/self/cgroup"))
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

func oomKills(cgroup []string) int {
	for _, dir := range cgroup {
		for _, file := range []string{"memory.events", "memory.oom_control"} {
			if text := kernelfs.Read(path.Join(dir, file)); kernelfs.Field(text, "oom_kill") != nil {
				return int(kernelfs.Number(text, "oom_kill"))
			}
		}
	}
	return 0
}

// outOfMemory explains a SIGKILL, or returns "".
func outOfMemory(cgroup []string, killsBefore int, peak int64) string {
	limit := int64(kernelfs.Number(kernelfs.Read("/proc/meminfo"), "MemTotal")) << 10
	for _, dir := range cgroup {
		for _, file := range []string{"memory.max", "memory.limit_in_bytes"} {
			n, err := strconv.ParseInt(strings.TrimSpace(kernelfs.Read(path.Join(dir, file))), 10, 64)
			if err == nil && (n < limit || limit == 0) {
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
