// Package workers starts, signals and reaps a task's processes, and passes
// their output on. It is mechanism only: package control says when, and to whom.
//
// Call it from the main thread, locked: the kernel kills the workers when the
// thread that started them ends.
package workers

import (
	"crypto/rand"
	"fmt"
	"math"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankshim/rankshim/internal/hang/inspect"
	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/sys/proc"
	"github.com/rankshim/rankshim/internal/sys/waiting"
)

// Child is a process to run.
type Child struct {
	Command
	GPU    string
	CPUs   []int // to bind it to, if any
	Socket int   // if not 0, a close-on-exec descriptor that it alone inherits
	Stdin  bool  // it gets Input; several readers would each get part of it
	Input  int   // a descriptor; ours by default

	Tag       string  // to put before each line
	Hide      bool    // keep its stdout off ours
	HideErr   bool    // and its stderr
	ErrTag    *string // if set, takes Tag's place on stderr
	Direct    bool    // its stdout may be our terminal itself, unread by us
	Log       string  // a file for both streams
	ErrorFile string  // where PyTorch's @record may leave a traceback
}

// Parent lasts for the whole job. It does nothing to the process before its first Spawn.
type Parent struct {
	// Changed says that it is time to call Reap.
	Changed chan os.Signal
	Exits   chan control.Ending
	*Output

	guard     *guard
	begun     bool
	chore     atomic.Int64 // the pid of one that runs
	strangers []int        // children that are not ours to end, such as the tee of `exec > >(tee log)`
	attempt
}

type attempt struct {
	workers   []*worker
	oomKills  int
	startBy   time.Time              // see endStarters
	tallies   map[int]tally          // see writers
	signalled map[int]syscall.Signal // the last TERM or KILL that each process group has had
	// everywhere lists the outside signals that have reached the workers' children too.
	everywhere []syscall.Signal
	told       map[int]syscall.Signal // by SignalTrainers; negative for a group
}

// MarkerName is the variable by which a supervisor's processes can be found.
const MarkerName = "RANKSHIM_SUPERVISOR"

// New returns the parent of workers whose output goes to out.
func New(out *Output) *Parent {
	marker := MarkerName + "=" + rand.Text()
	return &Parent{Changed: make(chan os.Signal, 1), Exits: make(chan control.Ending, 16), Output: out, guard: &guard{marker: marker}}
}

// begin comes after --before, so that a daemon of that is not taken for a leftover.
func (s *Parent) begin() error {
	s.strangers = inspect.Children(os.Getpid())
	// Orphans become our children, so that none can be missed.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("cannot adopt the workers' orphans: %w", err)
	}
	signal.Notify(s.Changed, syscall.SIGCHLD)
	if err := s.guard.start(); err != nil {
		return proc.Explain("start the workers' guard", err)
	}
	s.begun = true
	reserveThreads()
	return nil
}

// reserveThreads leaves idle threads with Go's runtime. The workers may use up the
// limit on processes, and Go aborts if it then needs a thread and cannot start one.
func reserveThreads() {
	const threads = 8
	var all sync.WaitGroup
	all.Add(threads)
	for range threads {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			all.Done()
			all.Wait()
		}()
	}
	all.Wait()
}

// Close ends the guard.
func (s *Parent) Close() { end(s.guard.pid) }

// Spawn starts an attempt's processes, unless that is hopeless. One that cannot start, or not within limit, has ended.
func (s *Parent) Spawn(children []Child, limit time.Duration) error {
	if !s.begun {
		if err := s.begin(); err != nil {
			return err
		}
	}
	s.strangers = append(s.strangers, s.orphans()...) // a health check's daemon
	s.attempt = attempt{oomKills: oomKills(ownCgroup()), signalled: map[int]syscall.Signal{}, told: map[int]syscall.Signal{}}
	s.startBy = time.Now().Add(limit)
	time.AfterFunc(limit, func() { s.Changed <- syscall.SIGALRM })
	s.guard.request(guardSpawning, 1)
	for i, child := range children {
		w := &worker{Child: child, index: i}
		s.workers = append(s.workers, w)
		if err := s.spawn(w); err != nil {
			s.failStart(w, err)
			continue
		}
		s.guard.watch(w.pid)
	}
	s.guard.request(guardSpawning, 0)
	_ = s.guard.start() // see Witnessed; if it fails, the old one stays
	return nil
}

// PID returns a worker's process id, or 0 if it has ended.
func (s *Parent) PID(worker int) int {
	if w := s.workers[worker]; !w.ended {
		return w.pid
	}
	return 0
}

// Reap collects the processes that have ended. It leaves alone the children that
// other code in this process may be waiting for.
func (s *Parent) Reap() {
	for _, w := range s.workers {
		if !w.ended {
			s.reapWorker(w)
		}
	}
	s.endStarters()
	if err := s.guard.revive(syscall.WNOHANG); err != nil {
		s.warn("the workers' guard has died, and cannot start again: " + err.Error())
	}
	for _, pid := range s.orphans() {
		reap(pid)
	}
	s.strangers = slices.DeleteFunc(s.strangers, func(pid int) bool {
		_, _, ended := reap(pid)
		return ended
	})
	s.guard.forgetEmpty()
}

func reap(pid int) (status syscall.WaitStatus, usage syscall.Rusage, ended bool) {
	if pid <= 0 {
		return status, usage, false
	}
	got, _ := syscall.Wait4(pid, &status, syscall.WNOHANG, &usage)
	return status, usage, got == pid
}

// Release frees what the attempt has held.
func (s *Parent) Release() {
	for _, w := range s.workers {
		w.release()
	}
	s.Discard()
	ended := s.workers
	s.workers = nil
	_, _ = waiting.Within(tempDirLimit, func() (bool, error) {
		for _, w := range ended {
			if w.ErrorFile != "" {
				_ = syscall.Unlink(w.ErrorFile) // usually there is none
			}
		}
		return true, nil
	})
}

// Lease has the guard kill the workers after this long, unless the lease is renewed. 0 ends it.
func (s *Parent) Lease(left time.Duration) {
	s.guard.lease = int(min(left.Milliseconds(), math.MaxInt32))
	if s.begun {
		s.guard.request(guardLease, s.guard.lease)
	}
}
