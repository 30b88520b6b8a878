package start

// The rendezvous, from the task's resources to its part in the job.

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/rankshim/rankshim/internal/start/discover"
	"github.com/rankshim/rankshim/internal/start/environ"
	"github.com/rankshim/rankshim/internal/start/plan"
	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/internal/start/spec"
	"github.com/rankshim/rankshim/internal/sys/waiting"
	"github.com/rankshim/rankshim/internal/sys/words"
	"github.com/rankshim/rankshim/rendezvous"
)

// Joined is a task whose job is complete.
type Joined struct {
	Placement   spec.Placement
	Report      *plan.CheckReport // under --check, on rank 0
	Group       *rendezvous.Group
	Coordinator roster.Coordinator // if the tasks stay in touch
	Job         *roster.Job        // on that task
}

// Join waits for the other tasks.
func (l *Launch) Join(s *spec.Spec) (*Joined, error) {
	decide := func(roll rendezvous.Roll) (*Decision, error) {
		d, err := Decide(s, roll, 0, NewRunID(l.ID))
		switch {
		case err != nil:
			return nil, err
		case l.Check: // rank 0 tells the warnings, after its table
			l.Tell(nil, d.Plan.Notes)
			return d, nil
		}
		return d, l.Warn(d.Plan.Warnings, d.Plan.Notes)
	}
	return l.JoinAs(l.Signals.Context, s, nil, decide)
}

// JoinAs is Join with a part of one's own as the server; see [rendezvous.Config] for seen.
func (l *Launch) JoinAs(ctx context.Context, s *spec.Spec, seen func(int, rendezvous.Member, error),
	decide func(rendezvous.Roll) (*Decision, error)) (*Joined, error) {
	joined, iface := new(Joined), l.findInterface()
	group, err := l.findAndJoin(ctx, l.Limit,
		rendezvous.Config{Note: l.note(s), Seen: seen, Decide: func(roll rendezvous.Roll) ([][]byte, error) {
			d, err := decide(roll)
			if err != nil {
				return nil, err
			}
			joined.Job = d.job
			return d.replies, nil
		}})
	if err != nil {
		return nil, err
	}
	var r reply
	if err := json.Unmarshal(group.Reply, &r); err != nil {
		return nil, fmt.Errorf("the rendezvous's reply cannot be read; install the same rankshim on every node: %w", err)
	}
	joined.Group, joined.Coordinator = group, r.Coordinator
	if r.Check != nil {
		_ = json.Unmarshal(r.Check, &joined.Report) // it was part of a valid reply
	}
	joined.Placement = spec.Placement{
		Plan: r.TaskPlan, RunID: r.RunID, NodeRank: group.NodeRank, NodeCount: group.NodeCount, FirstOnNode: group.LocalRank == 0,
		Addr: group.Addr, Interface: iface(group), MasterAddr: group.MasterAddr, MasterPort: group.MasterPort,
	}
	l.Trace("master is %s", environ.Endpoint(group.MasterAddr, group.MasterPort))
	return joined, nil
}

// note leaves out what would not fit of the warnings and notes, the last first.
func (l *Launch) note(s *spec.Spec) []byte {
	const most = 15 << 10
	n := s.Resources
	if l.Route != nil {
		outline := spec.Outline{Step: l.Step(), Tasks: l.ID.LocalSize}
		if l.ID.Rank == 0 {
			outline.Runners = s.Runners
		}
		n.Outline, _ = json.Marshal(outline)
	}
	n.Warnings, n.Notes = plan.Fit(n.Warnings), plan.Fit(n.Notes)
	for {
		switch data, _ := json.Marshal(n); {
		case len(data) > most && len(n.Notes) > 0:
			n.Notes = n.Notes[:len(n.Notes)-1]
		case len(data) > most && len(n.Warnings) > 1:
			n.Warnings = n.Warnings[:len(n.Warnings)-1]
		default:
			return data
		}
	}
}

// Fail takes this task's problem to the rendezvous, so that the other ranks do
// not wait for it, and a problem that all have is told once.
func (l *Launch) Fail(problem error) error {
	failure := &rendezvous.Failure{Reason: words.WithHint(words.Explain(problem), l.Hint), Status: Status(problem)}
	// The error is not held back for long if there is no server. If the time is up, it still gets a moment.
	patience := min(max(time.Until(l.Limit.Deadline()), time.Second), l.Timeout, waiting.FirstReport)
	_, err := l.findAndJoin(l.Signals.Context, waiting.NewLimit(l.Signals.Context, patience, l.Say), rendezvous.Config{Err: failure})
	return cmp.Or(err, problem)
}

func (l *Launch) findAndJoin(ctx context.Context, limit waiting.Limit, cfg rendezvous.Config) (*rendezvous.Group, error) {
	cfg.Rank, cfg.Size, cfg.Node, cfg.Nodes, cfg.LocalSize = l.ID.Rank, l.ID.Size, l.ID.Node, l.ID.Nodes, l.ID.LocalSize
	cfg.MasterAddr, cfg.MasterPort, cfg.Interface = l.ID.MasterAddr, l.ID.MasterPort, l.Interface
	cfg.Stay, cfg.NodeTimeout, cfg.SeparateLogs = l.Stays(), l.NodeTimeout, l.Traits.SeparateLogs
	cfg.Report = func(text string, forAll bool) {
		if forAll || IsReporter(l.ID) {
			l.Say(words.WithHint(text, l.Hint))
		}
	}
	cfg.Began, cfg.Timeout, cfg.Replaceable = limit.Began, limit.Timeout, l.Route != nil
	limit = limit.With(ctx, func(text string) { cfg.Report(text, false) })
	first, err := l.Route, error(nil)
	if first == nil {
		first, err = discover.Find(ctx, discover.Request{ID: l.ID, Dir: l.RendezvousDir, Stay: cfg.Stay, Limit: limit,
			SpokePMI: l.spokePMI})
	} else if !first.Point.Host {
		cfg.Size++
	}
	var group *rendezvous.Group
	for point := first; err == nil; {
		var stale bool
		group, stale, err = l.joinAt(ctx, cfg, point)
		if !stale {
			break
		}
		point, err = point.Next()
	}
	if first != nil && first.Leave != nil {
		err = cmp.Or(err, first.Leave())
	}
	switch {
	case err == nil:
		return group, nil
	case first == nil && cfg.Err != nil:
		return nil, cfg.Err
	case errors.As(err, new(discover.NoWay)), errors.As(err, new(*waiting.Timeout)):
		return nil, Common(err)
	}
	return nil, err
}

// isSlurmStep also holds where srun started every task, but the user numbers them.
func (l *Launch) isSlurmStep() bool {
	return l.Traits.SlurmStep || os.Getenv("SLURM_STEP_NUM_TASKS") == strconv.Itoa(l.ID.Size)
}

func (l *Launch) joinAt(ctx context.Context, cfg rendezvous.Config, p *discover.Route) (_ *rendezvous.Group, stale bool, _ error) {
	cfg.Job, cfg.Point = p.Job, p.Point
	cfg.Secret, cfg.OneNode, cfg.SlurmStep = cmp.Or(l.Secret, p.Secret), p.OneNode, l.isSlurmStep()
	l.Trace("joining by way of %s: hosts %v, may serve: %t, secret: %t", p.Way, p.Point.Hosts, p.Point.Host, cfg.Secret != "")
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if p.Watch != nil {
		go func() { cancel(p.Watch(ctx)) }()
	}
	group, err := rendezvous.Join(ctx, cfg)
	return group, err != nil && errors.As(context.Cause(ctx), new(discover.Replaced)), err
}
