// What /proc says of a process.

package inspect

import (
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankshim/rankshim/internal/hang/stall"
	"github.com/rankshim/rankshim/internal/sys/kernelfs"
)

const (
	tick         = 10 * time.Millisecond // USER_HZ is 100 on every architecture that we build for
	maxProcesses = 512
)

func taskDir(pid, tid int) string { return kernelfs.Dir(pid) + "/task/" + strconv.Itoa(tid) }

func number(text string) uint64 {
	n, _ := strconv.ParseUint(text, 10, 64)
	return n
}

// lastNumber returns the last number after a name, or 0.
func lastNumber(text, name string) uint64 {
	words := kernelfs.Field(text, name)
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
type stat struct{ kernelfs.Stat }

func readStat(dir string) (stat, bool) {
	s, ok := kernelfs.ReadStat(dir)
	return stat{s}, ok
}

func (s stat) threads() int { return int(s.Number(20)) }
func (s stat) size() uint64 { return s.Number(23) }

// forked is true of a process that has not called exec: the kernel's flag PF_FORKNOEXEC.
func (s stat) forked() bool { return s.Number(9)&0x40 != 0 }

// program differs after an exec, and for another process with the same pid.
func (s stat) program() program {
	return program{started: s.Number(22), code: s.Number(26), codeEnd: s.Number(27), stack: s.Number(28)}
}

type program struct{ started, code, codeEnd, stack uint64 }

func readProcess(s stat) stall.Process {
	io, page := kernelfs.Read(kernelfs.Dir(s.ID)+"/io"), uint64(os.Getpagesize())
	p := stall.Process{
		PID: s.ID, Parent: s.Parent(), Name: s.Name, Forked: s.forked(),
		CPU:    time.Duration(s.Number(14)+s.Number(15)+s.Number(16)+s.Number(17)) * tick,
		Memory: int64(s.Number(24) * page),
		Faults: s.Number(10),
		Kernel: time.Duration(s.Number(15)+s.Number(17)) * tick,
		Stored: s.Number(12)*page + lastNumber(io, "read_bytes") + lastNumber(io, "write_bytes"), // the first is major faults
		Main:   readThread(s.ID, s),
	}
	p.Bytes = p.Stored + lastNumber(io, "rchar") + lastNumber(io, "wchar") // these count a call only when it returns
	return p
}

func readThread(pid int, s stat) stall.Thread {
	dir := taskDir(pid, s.ID)
	t := stall.Thread{ID: s.ID, State: s.State(), Ran: timeRun(dir)}
	if t.State == "S" || t.State == "D" {
		t.Call = blockedIn(dir)
	}
	return t
}

// timeRun adds a nanosecond for each time slice. In a virtual machine a short one
// can count as no time at all, because stolen time is taken off it.
func timeRun(dir string) time.Duration {
	fields := strings.Fields(kernelfs.Read(dir + "/schedstat"))
	if len(fields) < 3 {
		return 0
	}
	return time.Duration(number(fields[0]) + number(fields[2]))
}

// blockedIn falls back on the wait channel, which needs fewer rights than the system call.
func blockedIn(dir string) string {
	first, _, _ := strings.Cut(kernelfs.Read(dir+"/syscall"), " ")
	n, err := strconv.Atoi(first)
	if name := callName(n); err == nil && name != "" {
		return name
	}
	if channel := kernelfs.Read(dir + "/wchan"); channel != "0" {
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
func Children(pid int) []int { return childrenOfThreads(pid, numbered(kernelfs.Dir(pid)+"/task")) }

// children asks every thread, since a child belongs to the one that started it.
func children(s stat) []int {
	if s.threads() > 1 {
		return Children(s.ID)
	}
	return childrenOfThreads(s.ID, []int{s.ID})
}

func childrenOfThreads(pid int, threads []int) (pids []int) {
	for _, tid := range threads {
		for child := range strings.FieldsSeq(kernelfs.Read(taskDir(pid, tid) + "/children")) {
			pids = append(pids, int(number(child)))
		}
	}
	return pids
}

// childrenByScan is for kernels built without the children file.
func childrenByScan() func(stat) []int {
	byParent := map[int][]int{}
	for _, pid := range numbered("/proc") {
		if s, ok := readStat(kernelfs.Dir(pid)); ok {
			byParent[s.Parent()] = append(byParent[s.Parent()], pid)
		}
	}
	return func(s stat) []int { return byParent[s.ID] }
}

// JustStarted reports whether a process is ready to run, and has yet to run for a clock tick.
func JustStarted(pid int) bool {
	s, ok := readStat(kernelfs.Dir(pid))
	return ok && s.State() == "R" && s.Number(14)+s.Number(15) == 0
}

// Catches reports whether a process has a handler for sig.
func Catches(pid int, sig unix.Signal) bool {
	mask, _ := strconv.ParseUint(strings.Join(kernelfs.Field(kernelfs.Read(kernelfs.Dir(pid)+"/status"), "SigCgt"), ""), 16, 64)
	return mask&(1<<(sig-1)) != 0
}
