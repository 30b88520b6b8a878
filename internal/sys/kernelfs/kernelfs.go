// Package kernelfs reads the files of /proc and /sys. One that cannot be read counts as
// empty, since a process may end at any moment.
package kernelfs

import (
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Dir is a process's folder.
func Dir(pid int) string { return "/proc/" + strconv.Itoa(pid) }

// Read takes three system calls for a short file, where os.ReadFile makes ten.
func Read(file string) (text string) {
	fd, err := unix.Open(file, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer func() { _ = unix.Close(fd) }()
	var page [4096]byte
	for {
		n, _ := unix.Read(fd, page[:])
		text += string(page[:max(n, 0)])
		if n < len(page)/2 { // until its end, such a file comes in pages that are nearly full
			return text
		}
	}
}

// Field returns the words after a name, in a file of lines like "Uid:\t0\t0" or "oom_kill 2".
func Field(text, name string) []string {
	for line := range strings.Lines(text) {
		if rest, found := strings.CutPrefix(line, name); found && strings.IndexAny(rest, ": ") == 0 {
			return strings.Fields(rest[1:])
		}
	}
	return nil
}

// Number returns the first number after a name, or 0.
func Number(text, name string) (n uint64) {
	if words := Field(text, name); len(words) > 0 {
		n, _ = strconv.ParseUint(words[0], 10, 64)
	}
	return n
}

// Stat is a stat file, such as "342 (bash) S 337 ...".
type Stat struct {
	ID     int // of the process or thread
	Name   string
	fields []string
}

// ReadStat takes the folder of a process or a thread.
func ReadStat(dir string) (s Stat, ok bool) {
	text := Read(dir + "/stat")
	open, end := strings.IndexByte(text, '('), strings.LastIndexByte(text, ')') // the name may hold either
	if open < 0 || end < open {
		return s, false
	}
	s.ID, _ = strconv.Atoi(strings.TrimSpace(text[:open]))
	s.Name, s.fields = text[open+1:end], strings.Fields(text[end+1:])
	return s, len(s.fields) >= 2
}

// Number returns a field by its number in proc(5), or 0.
func (s Stat) Number(field int) (n uint64) {
	if field-3 < len(s.fields) {
		n, _ = strconv.ParseUint(s.fields[field-3], 10, 64)
	}
	return n
}

// State is a letter such as R.
func (s Stat) State() string { return s.fields[0] }

// Parent is a pid.
func (s Stat) Parent() int { return int(s.Number(4)) }
