package workers

// How much the leftovers are writing. Only /proc is read, so no file server can hold this up.

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"strings"
	"syscall"

	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/sys/kernelfs"
)

// A tally is how far an orphan and its descendants have come.
type tally struct {
	files map[string]mark // by path
	total int64           // of all their writes, which covers files that are open only for a moment
}

// A mark is a process's position in a file.
type mark struct {
	at      int64
	appends bool
	pid     int
}

// writers says what each orphan, with its descendants, has written since the last call.
func (s *Parent) writers(orphans []int) map[int]control.Writer {
	const most = 256 // processes
	writers, tallies, read := map[int]control.Writer{}, map[int]tally{}, 0
	for _, orphan := range orphans {
		family := descendants([]int{orphan})
		family = family[:min(len(family), most-read)]
		read += len(family)
		now := takeTally(family)
		if before, known := s.tallies[orphan]; known {
			now.total = max(now.total, before.total) // a child's share is missed while its parent reaps it
			writers[orphan] = now.since(before, orphan)
		}
		tallies[orphan] = now
	}
	s.tallies = tallies
	return writers
}

func takeTally(pids []int) tally {
	t := tally{files: map[string]mark{}}
	for _, pid := range pids {
		t.total += int64(kernelfs.Number(kernelfs.Read(kernelfs.Dir(pid)+"/io"), "write_bytes"))
		for path, m := range positions(pid) {
			if m.at > t.files[path].at { // a child shares its parent's files
				t.files[path] = m
			}
		}
	}
	return t
}

func (t tally) since(before tally, orphan int) control.Writer {
	var writer int // its pid
	var inFiles int64
	for path, m := range t.files {
		was := before.files[path].at
		if m.at != was {
			writer = m.pid
		}
		if was > 0 || !m.appends { // the first line of `>>log` jumps over all that the log has
			inFiles += max(m.at-was, 0)
		}
	}
	if writer == 0 && t.total == before.total {
		return control.Writer{}
	}
	stat, _ := kernelfs.ReadStat(kernelfs.Dir(cmp.Or(writer, orphan)))
	return control.Writer{Name: cmp.Or(stat.Name, "one that has just ended"), Bytes: max(inFiles, t.total-before.total)}
}

// positions covers the files that a process writes, or that it reads while it has a socket, as an upload does.
func positions(pid int) map[string]mark {
	dir := kernelfs.Dir(pid) + "/"
	written, read, hasSocket := map[string]mark{}, map[string]mark{}, false
	fds, _ := os.ReadDir(dir + "fd")
	for _, fd := range fds {
		path, _ := os.Readlink(dir + "fd/" + fd.Name())
		hasSocket = hasSocket || strings.HasPrefix(path, "socket:")
		if !isStorage(path) {
			continue
		}
		var position, flags int64
		_, _ = fmt.Sscanf(kernelfs.Read(dir+"fdinfo/"+fd.Name()), "pos: %d\nflags: %o", &position, &flags)
		m := mark{at: position, appends: flags&syscall.O_APPEND != 0, pid: pid}
		if flags&syscall.O_ACCMODE == syscall.O_RDONLY {
			read[path] = m
		} else {
			written[path] = m
		}
	}
	if hasSocket {
		maps.Copy(written, read)
	}
	return written
}

func isStorage(path string) bool {
	under := func(dir string) bool { return strings.HasPrefix(path, dir) }
	return under("/dev/shm/") || under("/") && !under("/proc/") && !under("/sys/") && !under("/dev/")
}
