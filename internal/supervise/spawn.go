package supervise

// An attempt's ports and processes.

import (
	"cmp"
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
	"github.com/rankshim/rankshim/internal/sys/proc"
)

func (l *loop) placement(start control.Start) spec.Placement {
	p := l.Placement
	p.Runner, p.Restart, p.Plan = start.Attempt.Runner, start.Attempt.Restart, start.Plan
	p.MasterPort, p.Endpoints, p.Checkpoint = cmp.Or(start.MasterPort, p.MasterPort), start.Endpoints, start.Checkpoint
	return p
}

func (l *loop) claim(c control.Claim) (ports control.Claimed) {
	if !l.cfg.Exec {
		defer port.CloseOnExec()
	}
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

func (l *loop) spawn(start control.Start) {
	if err := l.startWorkers(l.placement(start)); err != nil {
		for worker := range start.Plan.Processes {
			l.queue = append(l.queue, l.exitEvent(workers.Exit{Worker: worker, Err: err}))
		}
	}
}

func (l *loop) startWorkers(p spec.Placement) (err error) {
	var trainers []spec.Trainer
	if len(p.Plan.Processes) > 0 {
		if p, err = l.deliver(p); err != nil {
			return err
		}
		if trainers, err = l.spec.Trainers(p); err != nil {
			return err
		}
	}
	if l.spec.Config.Placeholders != nil && p.Config != nil {
		l.keepConfig(p.Config)
	}
	children := make([]workers.Child, len(trainers))
	for i, t := range trainers {
		children[i] = l.child(p, t)
		if i == stdinWorker(l.spec, p.Plan) {
			children[i].Stdin, children[i].Input = true, l.openInput()
		}
		if p.Restart == 0 {
			l.Tell(t.Warnings, nil)
		}
	}
	if err := l.parent.Spawn(children); err != nil {
		return err
	}
	l.watch.Store(l.newWatch(p, trainers))
	return nil
}

func (l *loop) exitEvent(exit workers.Exit) control.Exited {
	l.watch.Load().drop(exit.Worker)
	if exit.Err != nil {
		return control.Exited{Worker: exit.Worker, Failed: true, Status: proc.StatusOf(exit.Err), Detail: exit.Err.Error()}
	}
	e := control.Exited{
		Worker: exit.Worker, Status: exit.Status.ExitStatus(), Sent: control.Signal(exit.Sent), Detail: exit.Memory, Age: time.Since(exit.At),
		GPU: exit.GPU, Log: exit.Log, Words: control.LastWords(exit.Words), UsedMPI: l.mpi.Used(),
	}
	if exit.Status.Signaled() {
		e.Status, e.Signal = 128+int(exit.Status.Signal()), proc.SignalName(exit.Status.Signal())
	}
	return e
}

func (l *loop) forward(a control.Forward) {
	switch sig := syscall.Signal(a.Signal); a.To {
	case control.Workers:
		l.parent.SignalWorkers(sig)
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

func (l *loop) child(p spec.Placement, t spec.Trainer) workers.Child {
	s := l.spec
	c := workers.Child{GPU: t.GPU, File: t.File, Argv: t.Argv}
	if s.SaveSignal != 0 {
		c.File, c.Argv = workers.Shielded(s.SaveSignal, t.File, t.Argv)
	}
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
	temp, _ := filepath.Abs(os.TempDir())
	if t.Role == roster.Worker && t.Env.Get("TORCHELASTIC_ERROR_FILE") == "" && unix.Access(temp, unix.W_OK) == nil {
		c.ErrorFile = filepath.Join(temp, "rankshim-error-"+rand.Text()+".json")
		t.Env.Set("TORCHELASTIC_ERROR_FILE", c.ErrorFile)
	}
	c.Env = t.Env.List()
	return c
}
