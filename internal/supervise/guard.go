package supervise

// The guard is a second, idle process. If the supervisor is killed, it kills
// the workers' process groups. It also counts the signals that it gets.
//
// Requests are two 32-bit numbers on its standard input, a socket.

import (
	"encoding/binary"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// GuardName is the argv[0] under which main must call Guard. It does not say
// "rankshim", or `pkill -f rankshim` would look like a signal to the whole step.
const GuardName = "worker-guard"

const (
	guardWatch  = iota // a group
	guardForget        // a group
	guardAsk           // whether a signal has come; the answer is one byte
)

type guard struct {
	pid    int
	socket *os.File
	asking sync.Mutex
}

func startGuard() (*guard, error) {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = syscall.Close(pair[1]) }()
	g := &guard{socket: os.NewFile(uintptr(pair[0]), "guard")}
	g.pid, err = syscall.ForkExec("/proc/self/exe", []string{GuardName}, &syscall.ProcAttr{
		Dir: "/", Env: []string{"GOMAXPROCS=1"}, Sys: &syscall.SysProcAttr{Setsid: true},
		Files: []uintptr{uintptr(pair[1]), ^uintptr(0), ^uintptr(0)},
	})
	return g, err
}

func (g *guard) request(verb, arg int) {
	_ = binary.Write(g.socket, binary.NativeEndian, []int32{int32(verb), int32(arg)})
}

func (g *guard) watch(group int) { g.request(guardWatch, group) }

// forgetIfEmpty keeps the guard from killing a stranger who gets the number later.
func (g *guard) forgetIfEmpty(group int) {
	if syscall.Kill(-group, 0) == syscall.ESRCH {
		g.request(guardForget, group)
	}
}

// got reports whether the guard has had sig since it was last asked.
func (g *guard) got(sig syscall.Signal) bool {
	g.asking.Lock()
	defer g.asking.Unlock()
	g.request(guardAsk, int(sig))
	_ = g.socket.SetReadDeadline(time.Now().Add(2 * time.Second))
	var answer [1]byte
	_, _ = g.socket.Read(answer[:])
	return answer[0] == 1
}

func (g *guard) close() {
	if slices.Contains(children(), g.pid) { // else it has died, and the number is not ours
		_ = syscall.Kill(g.pid, syscall.SIGKILL)
		_, _ = syscall.Wait4(g.pid, nil, 0, nil)
	}
}

// Guard is the guard's whole life. It returns the exit status.
func Guard() int {
	arrivals := map[syscall.Signal]chan os.Signal{}
	for _, sig := range slices.Concat(endingSignals, warningSignals) {
		arrivals[sig] = make(chan os.Signal, 16)
		signal.Notify(arrivals[sig], sig)
	}
	var groups []int
	for request := make([]int32, 2); binary.Read(os.Stdin, binary.NativeEndian, request) == nil; {
		switch arg := int(request[1]); request[0] {
		case guardWatch:
			groups = append(groups, arg)
		case guardForget:
			groups = slices.DeleteFunc(groups, func(group int) bool { return group == arg })
		case guardAsk:
			answer := []byte{0}
			select {
			case <-arrivals[syscall.Signal(arg)]:
				answer[0] = 1
			case <-time.After(20 * time.Millisecond): // the runtime may still be passing it on
			}
			_, _ = os.Stdin.Write(answer)
		}
	}
	for _, group := range groups {
		_ = syscall.Kill(-group, syscall.SIGKILL)
	}
	return 0
}

// children lists our child processes, or none if the kernel does not.
func children() []int {
	var pids []int
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		text, _ := os.ReadFile("/proc/self/task/" + thread.Name() + "/children")
		for _, field := range strings.Fields(string(text)) {
			if pid, err := strconv.Atoi(field); err == nil {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}
