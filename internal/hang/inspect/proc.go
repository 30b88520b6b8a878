// What /proc says of a process. A file that cannot be read counts as empty.

package inspect

import (
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankshim/rankshim/internal/hang/stall"
)

const (
	tick         = 10 * time.Millisecond // USER_HZ is 100 on every architecture that we build for
	maxProcesses = 512
)

func procDir(pid int) string { return "/proc/" + strconv.Itoa(pid) }

func taskDir(pid, tid int) string { return procDir(pid) + "/task/" + strconv.Itoa(tid) }

// readFile takes three system calls for a short file, where os.ReadFile makes ten.
func readFile(file string) (text string) {
	fd, err := unix.Open(file, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer func() { _ = unix.Close(fd) }()
	var page [4096]byte
	for {
		n, _ := unix.Read(fd, page[:])
		text += string(page[:max(n, 0)])
		if n < len(page)/2 { // until its end, a file in /proc comes in pages that are nearly full
			return text
		}
	}
}

func number(text string) uint64 {
	n, _ := strconv.ParseUint(text, 10, 64)
	return n
}

// field returns the words after a name, in a file of lines like "Uid:\t0\t0".
func field(text, name string) []string {
	for line := range strings.Lines(text) {
		rest, found := strings.CutPrefix(line, name+":")
		if found {
			return strings.Fields(rest)
		}
	}
	return nil
}

// lastNumber returns the last number after a name, or 0.
func lastNumber(text, name string) uint64 {
	words := field(text, name)
	if len(words) == 0 {
		return 0
	}
	return number(words[len(words)-1])
}

// numbered lists the processes or threads in a directory.
func numbered(dir string) (ids []int) {
	file, err := os.Open(dir)
	if err != nil {
		return nil
	}
	names, _ := file.Readdirnames(0)
	_ = file.Close()
	for _, name := range names {
		if id := int(number(name)); id > 0 {
			ids = append(ids, id)
		}
	}
	return ids
}

// A stat is a stat file. Its fields are numbered as in proc(5).
type stat struct {
	id     int // of the process or thread
	name   string
	fields []string
}

func readStat(dir string) (s stat, ok bool) {
	text := readFile(dir + "/stat")
	open, end := strings.IndexByte(text, '('), strings.LastIndexByte(text, ')') // the name may hold either
	if open < 0 || end < open {
		return stat{}, false
	}
	s = stat{int(number(strings.TrimSpace(text[:open]))), text[open+1 : end], strings.Fields(text[end+1:])}
	return s, len(s.fields) > 28-3
}

func (s stat) number(n int) uint64 { return number(s.fields[n-3]) }
func (s stat) state() string       { return s.fields[0] }
func (s stat) parent() int         { return int(s.number(4)) }
func (s stat) threads() int        { return int(s.number(20)) }
func (s stat) size() uint64        { return s.number(23) }

// program differs after an exec, and for another process with the same pid.
func (s stat) program() program {
	return program{started: s.number(22), code: s.number(26), codeEnd: s.number(27), stack: s.number(28)}
}

type program struct{ started, code, codeEnd, stack uint64 }

func readProcess(s stat) stall.Process {
	io, page := readFile(procDir(s.id)+"/io"), uint64(os.Getpagesize())
	p := stall.Process{
		PID: s.id, Parent: s.parent(), Name: s.name,
		CPU:    time.Duration(s.number(14)+s.number(15)+s.number(16)+s.number(17)) * tick,
		Memory: int64(s.number(24) * page),
		Faults: s.number(10),
		Kernel: time.Duration(s.number(15)+s.number(17)) * tick,
		Stored: s.number(12)*page + lastNumber(io, "read_bytes") + lastNumber(io, "write_bytes"), // the first is major faults
		Main:   readThread(s.id, s),
	}
	p.Bytes = p.Stored + lastNumber(io, "rchar") + lastNumber(io, "wchar") // these count a call only when it returns
	return p
}

func readThread(pid int, s stat) stall.Thread {
	dir := taskDir(pid, s.id)
	t := stall.Thread{ID: s.id, State: s.state(), Ran: timeRun(dir)}
	if t.State == "S" || t.State == "D" {
		t.Call = blockedIn(dir)
	}
	return t
}

// timeRun adds a nanosecond for each time slice. In a virtual machine a short one
// can count as no time at all, because stolen time is taken off it.
func timeRun(dir string) time.Duration {
	fields := strings.Fields(readFile(dir + "/schedstat"))
	if len(fields) < 3 {
		return 0
	}
	return time.Duration(number(fields[0]) + number(fields[2]))
}

// blockedIn falls back on the wait channel, which needs fewer rights than the system call.
func blockedIn(dir string) string {
	first, _, _ := strings.Cut(readFile(dir+"/syscall"), " ")
	n, err := strconv.Atoi(first)
	if name := callName(n); err == nil && name != "" {
		return name
	}
	if channel := readFile(dir + "/wchan"); channel != "0" {
		return channel
	}
	return ""
}

// callName gives one name to the system calls that do one thing.
func callName(n int) string {
	switch n {
	case unix.SYS_READ, unix.SYS_READV, unix.SYS_PREAD64, unix.SYS_PREADV:
		return "read"
	case unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_PWRITE64, unix.SYS_PWRITEV, unix.SYS_FSYNC, unix.SYS_FDATASYNC:
		return "write"
	case unix.SYS_OPENAT:
		return "open"
	case unix.SYS_RECVFROM, unix.SYS_RECVMSG:
		return "recv"
	case unix.SYS_NANOSLEEP, unix.SYS_CLOCK_NANOSLEEP:
		return "sleep"
	case unix.SYS_WAIT4, unix.SYS_WAITID:
		return "wait"
	case unix.SYS_FLOCK, unix.SYS_FCNTL:
		return "flock"
	case unix.SYS_PSELECT6:
		return "select"
	case unix.SYS_PPOLL, unix.SYS_EPOLL_PWAIT:
		return "poll"
	case unix.SYS_FUTEX:
		return "futex"
	}
	if runtime.GOARCH == "amd64" { // older calls, which arm64 never had
		return map[int]string{2: "open", 7: "poll", 23: "select", 34: "pause", 58: "vfork", 232: "poll"}[n]
	}
	return ""
}

// Children lists a process's children, or none if the kernel does not.
func Children(pid int) []int { return childrenOfThreads(pid, numbered(procDir(pid)+"/task")) }

// children asks every thread, since a child belongs to the one that started it.
func children(s stat) []int {
	if s.threads() > 1 {
		return Children(s.id)
	}
	return childrenOfThreads(s.id, []int{s.id})
}

func childrenOfThreads(pid int, threads []int) (pids []int) {
	for _, tid := range threads {
		for child := range strings.FieldsSeq(readFile(taskDir(pid, tid) + "/children")) {
			pids = append(pids, int(number(child)))
		}
	}
	return pids
}

// childrenByScan is for kernels built without the children file.
func childrenByScan() func(stat) []int {
	byParent := map[int][]int{}
	for _, pid := range numbered("/proc") {
		if s, ok := readStat(procDir(pid)); ok {
			byParent[s.parent()] = append(byParent[s.parent()], pid)
		}
	}
	return func(s stat) []int { return byParent[s.id] }
}

// JustStarted reports whether a process is ready to run, and has yet to run for a clock tick.
func JustStarted(pid int) bool {
	s, ok := readStat(procDir(pid))
	return ok && s.state() == "R" && s.number(14)+s.number(15) == 0
}

// Catches reports whether a process has a handler for sig.
func Catches(pid int, sig unix.Signal) bool {
	mask, _ := strconv.ParseUint(strings.Join(field(readFile(procDir(pid)+"/status"), "SigCgt"), ""), 16, 64)
	return mask&(1<<(sig-1)) != 0
}
