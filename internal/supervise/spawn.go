package supervise

// An attempt's ports and processes.

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankshim/rankshim/internal/start/discover"
	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/internal/start/spec"
	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/supervise/workers"
	"github.com/rankshim/rankshim/internal/sys/port"
	"github.com/rankshim/rankshim/internal/sys/waiting"
)

func (l *loop) placement(start control.Start) spec.Placement {
	p := l.Placement
	p.Runner, p.Restart, p.Plan = start.Attempt.Runner, start.Attempt.Restart, start.Plan
	p.MasterPort, p.Endpoints, p.Checkpoint = cmp.Or(start.MasterPort, p.MasterPort), start.Endpoints, start.Checkpoint
	return p
}

func (l *loop) claim(c control.Claim) (ports control.Claimed) {
	defer port.CloseOnExec()
	var err error
	if l.spec.ID.Rank == 0 && c.Master {
		var chosen []int
		if l.spec.ID.MasterPort != 0 {
			chosen = []int{l.spec.ID.MasterPort}
		}
		if ports.MasterPort, err = claimPorts(chosen); err != nil {
			return control.Claimed{Err: "no master port: " + err.Error()}
		}
	}
	if !l.spec.NeedsEndpoints(c.Attempt.Runner) || l.spec.Check {
		return ports
	}
	p := l.placement(control.Start{Attempt: c.Attempt, Plan: c.Plan})
	for _, process := range c.Plan.Processes {
		e := roster.Endpoint{Role: process.Role, Index: process.Index, Addr: p.Addr}
		fixed, err := l.spec.FixedPorts(p, process)
		if err == nil {
			e.Port, err = claimPorts(fixed)
		}
		if err != nil {
			return control.Claimed{Err: fmt.Sprintf("no port for %s: %v", process, err)}
		}
		ports.Endpoints = append(ports.Endpoints, e)
	}
	return ports
}

// claimPorts returns the first of the user's ports, or picks one if there are none.
func claimPorts(chosen []int) (int, error) {
	if chosen == nil {
		return port.Pick()
	}
	for _, n := range chosen {
		if err := cmp.Or(port.Claim(n), port.Check(n)); err != nil {
			return 0, fmt.Errorf("%w; choose another, or leave the choice to rankshim", err)
		}
	}
	return chosen[0], nil
}

// takePMI keeps the launcher's connection for the one worker that may have it.
func (l *loop) takePMI() {
	if socket, err := discover.PMISocket(); err == nil {
		syscall.CloseOnExec(socket)
	}
	if l.spec.MaxRestarts > 0 && l.spec.Resources.Workers == 1 {
		l.mpi = discover.WatchMPI()
	}
}

// spawn has the workers built beside the loop, since that touches files.
func (l *loop) spawn(start control.Start) {
	p := l.placement(start)
	ctx, cancel := context.WithCancel(context.Background())
	l.abortStart = func(e control.Ending) {
		cancel()
		l.abortStart = nil
		for e.Worker = range p.Plan.Processes {
			l.queue = append(l.queue, e)
		}
	}
	l.aside(ctx, func() (then func()) {
		a, err := l.build(p)
		return func() {
			if err == nil {
				err = l.startWorkers(a)
			}
			if err != nil {
				l.abortStart(workers.NotStarted(0, err))
			}
			cancel()
			l.abortStart = nil
		}
	})
}

// stopsStart reports whether the workers had yet to be started. Then sig has ended them all.
func (l *loop) stopsStart(sig, sent control.Signal) bool {
	if l.abortStart == nil {
		return false
	}
	exit := control.Exit{Status: 128 + int(sig), How: control.HowNotStarted + sig.String() + " came first"}
	l.abortStart(control.Ending{Exit: exit, Sent: sent})
	return true
}

// built is all that an attempt's workers need.
type built struct {
	spec.Placement
	trainers []spec.Trainer
	tempDir  string // "" if it cannot be used
}

func (l *loop) build(p spec.Placement) (b built, err error) {
	if b.Placement, err = l.deliver(p); err != nil {
		return b, err
	}
	if b.trainers, err = l.spec.Trainers(b.Placement); err != nil {
		return b, err
	}
	b.tempDir, _ = waiting.Within(time.Second, func() (string, error) {
		dir, err := filepath.Abs(os.TempDir())
		if err != nil || unix.Access(dir, unix.W_OK) != nil {
			return "", err
		}
		return dir, nil
	})
	return b, nil
}

func (l *loop) startWorkers(b built) error {
	if l.spec.Config.Placeholders != nil && b.Config != nil {
		l.keepConfig(b.Config)
	}
	children := make([]workers.Child, len(b.trainers))
	for i, t := range b.trainers {
		children[i] = l.child(b, t)
		if i == stdinWorker(l.spec, b.Plan) {
			children[i].Stdin, children[i].Input = true, l.openInput()
		}
		if b.Restart == 0 {
			l.Tell(t.Warnings, nil)
		}
	}
	if err := l.parent.Spawn(children, l.Timeout); err != nil {
		return err
	}
	l.watch.Store(l.newWatch(b.Placement, b.trainers))
	return nil
}

func (l *loop) forward(a control.Forward) {
	if l.stopsStart(a.Signal, 0) {
		return
	}
	switch sig := syscall.Signal(a.Signal); a.To {
	case control.Handlers:
		l.parent.SignalHandlers(sig)
	case control.Trainers:
		l.parent.SignalTrainers(sig)
	case control.Groups:
		l.parent.SignalAll(sig)
		fallthrough
	default:
		l.parent.Reached(sig)
	}
}

// rankFile is a process's file under --log-dir, or "" if there is no such folder.
func (l *loop) rankFile(p spec.Placement, process roster.Process, extension string) string {
	folder := l.spec.LogFolder(p.RunID, p.Runner)
	if folder == "" {
		return ""
	}
	return filepath.Join(folder, fmt.Sprintf("%s.attempt%d.%s", strings.ReplaceAll(process.String(), " ", ""), p.Restart, extension))
}

func (l *loop) child(b built, t spec.Trainer) workers.Child {
	s, p := l.spec, b.Placement
	c := workers.Child{Command: workers.Command{File: t.File, Argv: t.Argv, SaveSignal: s.SaveSignal}, GPU: t.GPU}
	// With several processes, stdout is read too: under 2>&1 it has the evidence for the blame.
	c.Direct = p.Plan.WorldSize+p.Plan.Servers == 1
	c.Hide = s.ShowRanks != nil && (t.Role != roster.Worker || !slices.Contains(s.ShowRanks, t.Index))
	if s.BindCPUs {
		c.CPUs = t.CPUs
	}
	if socket, err := discover.PMISocket(); err == nil && t.PMI {
		c.Socket = socket
	}
	if s.TagOutput {
		c.Tag = fmt.Sprintf("[%s on %s] ", t.Process, s.ID.Node)
	}
	if s.StandIn != nil && t.Role == roster.Worker { // torchrun chooses for each stream
		tag, hide := s.StandIn.Show(t.Process, true)
		c.ErrTag, c.HideErr = new(cmp.Or(c.Tag, tag)), hide
		tag, hide = s.StandIn.Show(t.Process, false)
		c.Tag, c.Hide = cmp.Or(c.Tag, tag), c.Hide || hide
	}
	c.Log = l.rankFile(p, t.Process, "log")
	// Not in a folder of our own, which a container with its own /tmp would lack.
	if t.Role == roster.Worker && t.Env.Get("TORCHELASTIC_ERROR_FILE") == "" && b.tempDir != "" {
		c.ErrorFile = filepath.Join(b.tempDir, "rankshim-error-"+rand.Text()+".json")
		t.Env.Set("TORCHELASTIC_ERROR_FILE", c.ErrorFile)
	}
	c.Env = t.Env.List()
	return c
}
