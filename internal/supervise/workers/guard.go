package workers

// The guard is a second, idle process. If the supervisor is killed, it kills the
// workers' process groups. It also counts the signals that it gets.
//
// Requests are two 32-bit numbers on its standard input, a socket.

import (
	"encoding/binary"
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/rankshim/rankshim/internal/hang/inspect"
	"github.com/rankshim/rankshim/internal/sys/proc"
)

// GuardName is the argv[0] under which main must call Guard. It does not say
// "rankshim", or `pkill -f rankshim` would look like a signal to the whole step.
const GuardName = "worker-guard"

const (
	guardWatch    = iota // a group
	guardForget          // a group
	guardSpawning        // 1 while there may be a worker that it has not been told of
	guardAsk             // whether a signal has come; the answer is one byte
)

// guardLimit is how long the guard may take over a request.
const guardLimit = 2 * time.Second

type guard struct {
	marker string // NAME=value, in its environment and every worker's
	pid    int
	socket *os.File
	groups []int
	diedOf syscall.Signal // the last guard, before it had begun to catch signals
}

// start takes the place of the guard that there is, if any.
func (g *guard) start() error {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer func() { _ = syscall.Close(pair[1]) }()
	socket := os.NewFile(uintptr(pair[0]), "guard")
	pid, err := syscall.ForkExec("/proc/self/exe", []string{GuardName}, &syscall.ProcAttr{
		Dir: "/", Env: []string{"GOMAXPROCS=1", g.marker}, Sys: &syscall.SysProcAttr{Setsid: true},
		Files: []uintptr{uintptr(pair[1]), ^uintptr(0), ^uintptr(0)},
	})
	if err != nil {
		return errors.Join(err, socket.Close())
	}
	pid, socket, g.pid, g.socket = g.pid, g.socket, pid, socket
	for _, group := range g.groups {
		g.request(guardWatch, group)
	}
	end(pid)
	_ = socket.Close() // only now, or the old guard would kill the workers
	return nil
}

// revive replaces a guard that has died.
func (g *guard) revive(options int) error {
	var status syscall.WaitStatus
	if g.pid <= 0 {
		return nil
	} else if pid, _ := syscall.Wait4(g.pid, &status, options, nil); pid != g.pid {
		return nil
	}
	if g.pid, g.diedOf = 0, status.Signal(); status.ExitStatus() == 2 { // Go's answer to QUIT
		g.diedOf = syscall.SIGQUIT
	}
	return g.start()
}

// request kills a guard that does not keep up, so that Reap replaces it.
func (g *guard) request(verb, arg int) {
	_ = g.socket.SetDeadline(time.Now().Add(guardLimit))
	if binary.Write(g.socket, binary.NativeEndian, []int32{int32(verb), int32(arg)}) != nil {
		g.kill()
	}
}

func (g *guard) watch(group int) {
	g.groups = append(g.groups, group)
	g.request(guardWatch, group)
}

func (g *guard) forget(gone func(group int) bool) {
	g.groups = slices.DeleteFunc(g.groups, func(group int) bool {
		if !gone(group) {
			return false
		}
		g.request(guardForget, group)
		return true
	})
}

// forgetEmpty keeps the guard from killing a stranger who gets a group's number later.
func (g *guard) forgetEmpty() {
	g.forget(func(group int) bool { return syscall.Kill(-group, 0) != nil })
}

// got reports whether the guard has had sig since it was last asked.
func (g *guard) got(sig syscall.Signal) bool {
	g.request(guardAsk, int(sig))
	var answer [1]byte
	if _, err := g.socket.Read(answer[:]); err != nil {
		g.kill()
		_ = g.revive(0)
	}
	died := g.diedOf == sig
	g.diedOf = 0
	return answer[0] == 1 || died
}

func (g *guard) kill() {
	if g.pid > 0 {
		_ = syscall.Kill(g.pid, syscall.SIGKILL)
	}
}

func end(guard int) {
	if guard > 0 {
		_ = syscall.Kill(guard, syscall.SIGKILL)
		_, _ = syscall.Wait4(guard, nil, 0, nil)
	}
}

// Guard is the guard's whole life. It returns the exit status.
func Guard() int {
	arrivals := map[syscall.Signal]chan os.Signal{}
	for _, sig := range proc.Outside {
		arrivals[sig] = make(chan os.Signal, 16)
		signal.Notify(arrivals[sig], sig)
	}
	proc.ReleaseSignals()
	groups, spawning := map[int]bool{}, false
	for request := make([]int32, 2); binary.Read(os.Stdin, binary.NativeEndian, request) == nil; {
		arg := int(request[1])
		switch request[0] {
		case guardWatch:
			groups[arg] = true
		case guardForget:
			delete(groups, arg)
		case guardSpawning:
			spawning = arg == 1
		case guardAsk:
			answer := []byte{0}
			if proc.FlushSignals(); len(arrivals[syscall.Signal(arg)]) > 0 {
				<-arrivals[syscall.Signal(arg)]
				answer[0] = 1
			}
			_, _ = os.Stdin.Write(answer)
		}
	}
	for group := range groups {
		_ = syscall.Kill(-group, syscall.SIGKILL)
	}
	if spawning {
		killMarked(os.Getenv(MarkerName))
	}
	return 0
}

// killMarked finds the children of a worker that started just before the
// supervisor was killed. It looks more than once, since a process in the middle
// of exec shows no environment.
func killMarked(marker string) {
	for pause := range 4 {
		time.Sleep(time.Duration(pause) * 20 * time.Millisecond)
		for _, p := range inspect.Find(MarkerName) {
			group, err := syscall.Getpgid(p.PID)
			if err == nil && group > 1 && p.PID != os.Getpid() && p.Getenv(MarkerName) == marker {
				_ = syscall.Kill(-group, syscall.SIGKILL)
			}
		}
	}
}
