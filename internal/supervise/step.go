package supervise

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/rankshim/rankshim/internal/start"
	"github.com/rankshim/rankshim/internal/start/discover"
	"github.com/rankshim/rankshim/internal/start/spec"
	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/supervise/policy"
	"github.com/rankshim/rankshim/internal/sys/hostlist"
	"github.com/rankshim/rankshim/internal/sys/slurm"
	"github.com/rankshim/rankshim/internal/sys/waiting"
	"github.com/rankshim/rankshim/rendezvous"
)

// One of a manager's steps: its srun, and what package policy needs to know of its start.

const (
	// stepEnd is how long srun gets to end by itself, once its tasks are told to.
	stepEnd = 10 * time.Second
	// srunsEnd is how long it gets after our TERM.
	srunsEnd = time.Second
	// askAtOnce bounds the small steps that ask after nodes.
	askAtOnce = 64
)

type step struct {
	*manager
	terminate func() // srun
	exited    chan struct{}
	why       error           // srun has ended, once it has
	signals   []control.Event // that came during the rendezvous
	began     time.Time

	mu       sync.Mutex
	id       string // Slurm's, once a task has told it
	arrivals *policy.Step
}

// startStep does not wait for srun to start, which may be on a file server.
func (m *manager) startStep(contact string) *step {
	argv, env := srunCommand(&m.Task, m.past.Active)
	m.Trace("running %v", argv)
	s := &step{manager: m, exited: make(chan struct{}), began: time.Now(), arrivals: policy.NewStep(*m.past, m.NodeTimeout)}
	ctx, cancel := context.WithCancel(context.Background())
	s.terminate = cancel
	go func() {
		defer close(s.exited)
		srun := exec.CommandContext(ctx, argv[0], argv[1:]...)
		srun.Env = append(env, discover.ManagerVariable+"="+contact)
		srun.Stdin, srun.Stdout, srun.Stderr = os.Stdin, os.Stdout, os.Stderr
		// Out of Ctrl-C's reach: signals go to the workers through us.
		srun.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		// At TERM, srun has Slurm kill the step. KILL follows.
		srun.Cancel, srun.WaitDelay = func() error { return srun.Process.Signal(syscall.SIGTERM) }, srunsEnd
		s.why = srun.Start()
		if s.why == nil {
			_ = srun.Wait() // after a lost node, srun's status means nothing
			s.why = fmt.Errorf("srun ended with %s before the step had started", srun.ProcessState)
		}
	}()
	return s
}

// join returns a failure if the step has not started.
func (s *step) join(own *spec.Spec) (*start.Joined, *control.StartFailure) {
	ctx, cancel := context.WithCancelCause(context.Background())
	changed, watched := make(chan struct{}, 1), make(chan struct{})
	go func() {
		defer close(watched)
		cancel(s.watch(ctx, changed))
	}()
	member := *s.Launch
	// Under a name of its own it would count as a node, and have to reach the master port.
	member.Task, member.Limit = own.Task, waiting.NewLimit(ctx, s.Timeout, s.Say) // each step has the whole time
	member.ID.Node, member.ID.Nodes = s.past.Active[0], slices.Clone(s.past.Active)
	member.Say = func(text string) {
		if s.Verbose || strings.HasPrefix(text, "still waiting") { // a failure gets a verdict
			s.Say(text)
		}
	}
	failed := new(control.StartFailure)
	joined, err := member.JoinAs(ctx, own, func(rank int, m rendezvous.Member, err error) {
		if rank != own.ID.Rank {
			s.seen(rank, m, err)
			select {
			case changed <- struct{}{}:
			default:
			}
		}
	}, func(roll rendezvous.Roll) (decision *start.Decision, err error) {
		decision, failed.Findings, err = s.decide(own, roll)
		return decision, err
	})
	cause := context.Cause(ctx)
	cancel(nil)
	<-watched
	if err == nil {
		return joined, nil
	}
	var missed []string
	if f, ok := errors.AsType[*rendezvous.Failure](err); ok {
		missed, _ = hostlist.Expand(f.Nodes)
	}
	if cause != nil && cause != errHopeless || time.Since(s.began) >= s.Timeout {
		err, missed = cmp.Or(cause, err), append(missed, s.arrivals.Late()...)
	}
	failed.Reason, failed.Status, failed.Passed = err.Error(), start.Status(err), true
	failed.Signal = control.SignalOf(failed.Status)
	if failed.Signal == 0 && failed.Findings == nil {
		failed.Findings, failed.Passed = s.arrivals.Findings(ask(s.arrivals.Suspects(missed), ""), missed, failed.Reason)
	}
	return new(start.Joined), failed
}

func (s *step) seen(rank int, m rendezvous.Member, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var note struct{ Outline spec.Outline }
	_ = json.Unmarshal(m.Note, &note) // a task that has failed has none
	s.id = cmp.Or(s.id, note.Outline.Step)
	died := errors.Is(err, rendezvous.ErrDied)
	if !died {
		s.arrivals.Arrived(time.Since(s.began), m.Node, note.Outline.Tasks)
	}
	if err != nil && control.SignalOf(start.Status(err)) == 0 {
		s.arrivals.Failed(policy.Finding{
			Kind: policy.FailedStart, Name: fmt.Sprint("rank ", rank), Node: m.Node, What: err.Error(), Status: start.Status(err),
		}, died)
	}
}

var errHopeless = errors.New("a node has failed")

// watch returns why the rendezvous should end, if it does not by itself.
func (s *step) watch(ctx context.Context, changed <-chan struct{}) error {
	found, asking := make(chan []policy.Answer, 1), false
	for {
		s.mu.Lock()
		at, nodes := s.arrivals.NextLook()
		hopeless, id := s.arrivals.Hopeless(), s.id
		s.mu.Unlock()
		if hopeless {
			return errHopeless
		} else if asking {
			at = s.Timeout + time.Hour
		}
		select {
		case <-ctx.Done():
			return nil
		case sig := <-s.Signals.C: // it is still an event, in case the step has started all the same
			s.signals = append(s.signals, control.Signalled{Signal: control.Signal(sig)})
			return start.EndedBy(sig)
		case <-s.exited:
			return s.why
		case <-changed:
		case <-time.After(at - time.Since(s.began)):
			asking = true
			go func() { found <- ask(nodes, id) }()
		case answers := <-found:
			s.mu.Lock()
			s.arrivals.Looked(time.Since(s.began), answers)
			s.mu.Unlock()
			asking = false
		}
	}
}

// ask finds which nodes Slurm reaches, and how many tasks of a step they have, if one is given.
func ask(nodes []string, step string) []policy.Answer {
	answers, turns := make([]policy.Answer, len(nodes)), make(chan struct{}, askAtOnce)
	var asking sync.WaitGroup
	for i, node := range nodes {
		turns <- struct{}{}
		asking.Go(func() {
			defer func() { <-turns }()
			answers[i] = policy.Answer{Node: node, Reached: slurm.Own().Reaches(node), Tasks: -1}
			if answers[i].Reached && step != "" {
				answers[i].Tasks = slurm.Own().Tasks(step, node)
			}
		})
	}
	asking.Wait()
	return answers
}

// end does not wait for a broken step, since srun would wait for its lost or late nodes.
func (s *step) end(broken bool) {
	patience := stepEnd
	if broken {
		patience = time.Second // for the other nodes' last output
	}
	s.ending.Go(func() {
		defer s.terminate()
		if s.exitsWithin(patience) {
			return
		}
		s.terminate()
		s.exitsWithin(2 * srunsEnd)
		if s.id != "" {
			_, _ = slurm.Run("scancel", s.id) // it may have ended meanwhile
		}
	})
	if !broken {
		s.ending.Wait()
	}
}

func (s *step) exitsWithin(limit time.Duration) bool {
	select {
	case <-s.exited:
		return true
	case <-time.After(limit):
		return false
	}
}
