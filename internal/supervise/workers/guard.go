package workers

// The guard is a second, idle process. If the supervisor is killed, it kills the
// workers' process groups. It does the same if the supervisor is frozen until its lease
// runs out, because a spare then takes their place. It also counts the signals that it gets.
//
// Requests are two 32-bit numbers on its standard input, a socket.

import (
	"encoding/binary"
	"errors"
	"os"
	"os/signal"
	"slices"
	"sync"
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
	guardLease           // milliseconds from now, or 0 for none
	guardAsk             // whether a signal has come; the answer is one byte
)

// guardLimit is how long the guard may take over a request.
const guardLimit = 2 * time.Second

type guard struct {
	marker string // NAME=value, in its environment and every worker's
	pid    int
	socket *os.File
	groups []int
	lease  int            // the last, for a new guard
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
	pid, err := syscall.ForkExec(self, []string{GuardName}, &syscall.ProcAttr{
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
	g.request(guardLease, g.lease)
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
	g.pid, g.diedOf = 0, status.Signal()
	if status.ExitStatus() == 2 { // Go's answer to QUIT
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
	g := &guarding{groups: map[int]bool{}, arrivals: arrivals, leases: make(chan time.Duration)}
	go g.countDown()
	for request := make([]int32, 2); binary.Read(os.Stdin, binary.NativeEndian, request) == nil; {
		g.take(request[0], int(request[1]))
	}
	g.killWorkers()
	return 0
}

// guarding is the guard's own state.
type guarding struct {
	arrivals map[syscall.Signal]chan os.Signal
	leases   chan time.Duration

	mu       sync.Mutex
	groups   map[int]bool
	spawning bool
}

func (g *guarding) take(verb int32, arg int) {
	if verb == guardLease {
		g.leases <- time.Duration(arg) * time.Millisecond
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	switch verb {
	case guardWatch:
		g.groups[arg] = true
	case guardForget:
		delete(g.groups, arg)
	case guardSpawning:
		g.spawning = arg == 1
	case guardAsk:
		proc.FlushSignals()
		answer := []byte{0}
		if arrived := g.arrivals[syscall.Signal(arg)]; len(arrived) > 0 {
			<-arrived
			answer[0] = 1
		}
		_, _ = os.Stdin.Write(answer)
	}
}

// countDown leaves out the time for which the guard is frozen too, as in a job that is suspended as a whole.
func (g *guarding) countDown() {
	const longestStep = 250 * time.Millisecond
	for left := time.Duration(0); ; {
		if left <= 0 {
			left = <-g.leases
			continue
		}
		began := time.Now()
		select {
		case left = <-g.leases:
		case <-time.After(min(left, longestStep)):
			left -= min(time.Since(began), 2*longestStep)
			if left <= 0 {
				g.killWorkers()
			}
		}
	}
}

func (g *guarding) killWorkers() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for group := range g.groups {
		_ = syscall.Kill(-group, syscall.SIGKILL)
	}
	if g.spawning {
		killMarked(os.Getenv(MarkerName))
	}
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
