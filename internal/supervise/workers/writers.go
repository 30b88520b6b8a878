package workers

// Whether a leftover is still writing. Only /proc is read, so no file server can hold this up.

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"strings"
	"syscall"

	"github.com/rankshim/rankshim/internal/sys/kernelfs"
)

// A mark is how far some process has come in a file, or in all that it has written.
type mark struct {
	at  int64
	pid int
}

// writer names a process whose files have moved on since the last call, if there is one.
func (s *Parent) writer(pids []int) (name string) {
	const most = 256
	now := map[string]mark{}
	for _, pid := range pids[:min(len(pids), most)] {
		for what, at := range progress(pid) {
			if at > now[what].at { // a child shares its parent's files
				now[what] = mark{at, pid}
			}
		}
	}
	for what, m := range now {
		if s.marks != nil && m.at != s.marks[what].at {
			stat, _ := kernelfs.ReadStat(kernelfs.Dir(m.pid))
			name = cmp.Or(stat.Name, name, "one that has just ended")
		}
	}
	s.marks = now
	return name
}

// progress gives a process's position in each file that it writes, or that it reads while it
// has a socket, as an upload does. Its total also covers files that are open only for a moment.
func progress(pid int) map[string]int64 {
	dir := kernelfs.Dir(pid) + "/"
	written, read, hasSocket := map[string]int64{}, map[string]int64{}, false
	fds, _ := os.ReadDir(dir + "fd")
	for _, fd := range fds {
		path, _ := os.Readlink(dir + "fd/" + fd.Name())
		hasSocket = hasSocket || strings.HasPrefix(path, "socket:")
		if !isStorage(path) {
			continue
		}
		var position, flags int64
		_, _ = fmt.Sscanf(kernelfs.Read(dir+"fdinfo/"+fd.Name()), "pos: %d\nflags: %o", &position, &flags)
		if flags&syscall.O_ACCMODE == syscall.O_RDONLY {
			read[path] = position
		} else {
			written[path] = position
		}
	}
	if hasSocket {
		maps.Copy(written, read)
	}
	written[dir] = int64(kernelfs.Number(kernelfs.Read(dir+"io"), "write_bytes"))
	return written
}

func isStorage(path string) bool {
	under := func(dir string) bool { return strings.HasPrefix(path, dir) }
	return under("/dev/shm/") || under("/") && !under("/proc/") && !under("/sys/") && !under("/dev/")
}
