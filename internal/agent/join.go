package agent

// The rendezvous, from the task's resources to its part in the job.

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/rankshim/rankshim/internal/start/discover"
	"github.com/rankshim/rankshim/internal/start/plan"
	"github.com/rankshim/rankshim/internal/start/spec"
	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/sys/proc"
	"github.com/rankshim/rankshim/internal/sys/waiting"
	"github.com/rankshim/rankshim/internal/sys/words"
	"github.com/rankshim/rankshim/rendezvous"
)

// bigJob is the size from which the rendezvous's server gains from several threads.
const bigJob = 256

// Joiner takes a task to the rendezvous.
type Joiner struct {
	Task     spec.Task
	SpokePMI bool // see discover.AttachPMIPort
	Text     Text
	Hint     string // for the rendezvous's reports
	Say      func(text string)
	// Point is set in a step that a driver has started, and in that driver. The
	// rendezvous then has one more member than the step has tasks.
	Point  *discover.MeetingPoint
	driver *driver
}

// Joined is a task that has met the others.
type Joined struct {
	Placement spec.Placement
	Check     *plan.CheckReport // under --check, on rank 0

	group      *rendezvous.Group
	assignment control.Assignment
	job        *control.Job // on the server's task
	first      control.Attempt
	resumed    bool // an earlier step was of the same launch
	checked    bool // --before has succeeded on this node, in an earlier step
}

// reply is what the server sends each task.
type reply struct {
	control.Assignment
	RunID   string
	First   control.Attempt   `json:",omitzero"`
	Resumed bool              `json:",omitempty"`
	Checked bool              `json:",omitempty"`
	Check   *plan.CheckReport `json:",omitempty"`
}

// joinRequest is what each task sends the server.
type joinRequest struct {
	plan.TaskResources
	Outline *spec.Outline `json:",omitempty"` // from rank 0 to a driver
}

// Join meets the other tasks.
func (j Joiner) Join(ctx context.Context, s *spec.Spec) (*Joined, error) {
	own := joinRequest{TaskResources: s.Resources}
	if j.Point != nil && s.ID.Rank == 0 {
		own.Outline = s.Outline()
	}
	data, _ := json.Marshal(own)
	joined, iface := new(Joined), j.findInterface()
	group, err := j.findAndJoin(ctx, rendezvous.Config{Note: data, Decide: func(roll rendezvous.Roll) (replies [][]byte, err error) {
		joined.job, replies, err = j.decide(s, roll)
		return replies, err
	}})
	if err != nil {
		return nil, err
	}
	var r reply
	if err := json.Unmarshal(group.Reply, &r); err != nil {
		return nil, fmt.Errorf("the rendezvous's reply cannot be read; install the same rankshim on every node: %w", err)
	}
	joined.group, joined.assignment, joined.Check = group, r.Assignment, r.Check
	joined.first, joined.resumed, joined.checked = r.First, r.Resumed, r.Checked
	joined.Placement = spec.Placement{
		Runner: r.First.Runner, Plan: r.TaskPlan, RunID: r.RunID, NodeRank: group.NodeRank, NodeCount: group.NodeCount,
		Addr: group.Addr, Interface: iface(group), MasterAddr: group.MasterAddr, MasterPort: group.MasterPort,
	}
	return joined, nil
}

// Fail takes this task's problem to the rendezvous, so that the other ranks do
// not wait for it, and a problem that all have is told once.
func (j Joiner) Fail(ctx context.Context, problem error) error {
	j.Task.Timeout = min(j.Task.Timeout, waiting.FirstReport) // do not hold the error back for long if there is no server
	_, err := j.findAndJoin(ctx, rendezvous.Config{Err: &rendezvous.Failure{Reason: words.WithHint(problem.Error(), j.Hint), Status: Status(problem)}})
	return cmp.Or(err, problem)
}

// Status returns the exit status for an error.
func Status(err error) int {
	if f, ok := errors.AsType[*rendezvous.Failure](err); ok && f.Status != 0 {
		return f.Status
	}
	return proc.StatusOf(err)
}

// Common marks an error that every rank finds by itself; see control.Reporter.
func Common(err error) error {
	return &rendezvous.Failure{Reason: err.Error(), Status: Status(err), Common: true}
}

func (j Joiner) findAndJoin(ctx context.Context, cfg rendezvous.Config) (*rendezvous.Group, error) {
	t := &j.Task
	if t.ID.Size >= bigJob {
		runtime.GOMAXPROCS(min(runtime.NumCPU(), 4))
	}
	cfg.Rank, cfg.Size, cfg.Node, cfg.Nodes, cfg.LocalSize = t.ID.Rank, t.ID.Size, t.ID.Node, t.ID.Nodes, t.ID.LocalSize
	cfg.MasterAddr, cfg.MasterPort, cfg.Interface = t.ID.MasterAddr, t.ID.MasterPort, t.Interface
	cfg.Stay, cfg.NodeTimeout, cfg.SeparateLogs = t.Stays(), t.NodeTimeout, t.Traits.SeparateLogs
	cfg.Report = func(text string, forAll bool) {
		if tells, _ := control.Reporter(t.ID); tells || forAll {
			j.Say(words.WithHint(text, j.Hint))
		}
	}
	limit := waiting.NewLimit(ctx, t.Timeout, func(text string) { cfg.Report(text, false) })
	first, err := j.Point, error(nil)
	if first == nil {
		first, err = discover.Find(ctx, discover.Request{ID: t.ID, Dir: t.RendezvousDir, Stay: cfg.Stay, Limit: limit, SpokePMI: j.SpokePMI})
	} else if j.driver == nil {
		cfg.Size++
	}
	var group *rendezvous.Group
	for point := first; err == nil; {
		var stale bool
		if group, stale, err = j.joinAt(ctx, cfg, point, limit); !stale {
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

func (j Joiner) joinAt(ctx context.Context, cfg rendezvous.Config, p *discover.MeetingPoint, limit waiting.Limit) (_ *rendezvous.Group, stale bool, _ error) {
	cfg.Job, cfg.Point, cfg.Secret = p.Job, p.Point, cmp.Or(j.Task.Secret, p.Secret)
	cfg.Timeout = max(time.Until(limit.Deadline()), time.Millisecond)
	j.Text.Trace(fmt.Sprintf("meeting by way of %s: hosts %v, may serve: %t, secret: %t", p.Way, p.Point.Hosts, p.Point.Host, cfg.Secret != ""))
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if p.Watch != nil {
		go func() { cancel(p.Watch(ctx)) }()
	}
	group, err := rendezvous.Join(ctx, cfg)
	return group, err != nil && errors.As(context.Cause(ctx), new(discover.Replaced)), err
}
