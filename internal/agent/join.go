package agent

// The rendezvous, from the task's resources to its part in the job.

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/rankshim/rankshim/internal/control"
	"github.com/rankshim/rankshim/internal/discover"
	"github.com/rankshim/rankshim/internal/launch"
	"github.com/rankshim/rankshim/internal/network"
	"github.com/rankshim/rankshim/internal/plan"
	"github.com/rankshim/rankshim/internal/proc"
	"github.com/rankshim/rankshim/internal/waiting"
	"github.com/rankshim/rankshim/rendezvous"
)

// bigJob is the size from which the rendezvous's server gains from several threads.
const bigJob = 256

// Joiner takes a task to the rendezvous.
type Joiner struct {
	Task     launch.Task
	SpokePMI bool // see discover.AttachPMIPort
	Text     Text
	Say      func(text string)
}

// Joined is a task that has met the others.
type Joined struct {
	Placement launch.Placement
	Check     *plan.CheckReport // under --check, on rank 0

	group      *rendezvous.Group
	assignment control.Assignment
	job        *control.Job // on the server's task
}

// reply is what the server sends each task.
type reply struct {
	control.Assignment
	RunID string
	Check *plan.CheckReport `json:",omitempty"`
}

// Join meets the other tasks.
func (j Joiner) Join(ctx context.Context, spec *launch.Spec) (*Joined, error) {
	note, _ := json.Marshal(spec.Resources)
	joined, iface := new(Joined), j.findInterface()
	group, err := j.meet(ctx, rendezvous.Config{Note: note, Decide: func(roll rendezvous.Roll) (replies [][]byte, err error) {
		joined.job, replies, err = j.decide(spec, roll)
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
	joined.Placement = launch.Placement{
		Plan: r.TaskPlan, RunID: r.RunID, NodeRank: group.NodeRank, NodeCount: group.NodeCount,
		Addr: group.Addr, Interface: iface(group), MasterAddr: group.MasterAddr, MasterPort: group.MasterPort,
	}
	return joined, nil
}

// Fail takes this task's problem to the rendezvous, so that the other ranks do
// not wait for it, and a problem that all have is told once.
func (j Joiner) Fail(ctx context.Context, problem error) error {
	j.Task.Timeout = min(j.Task.Timeout, waiting.FirstReport) // its own news is worth more than a long search
	_, err := j.meet(ctx, rendezvous.Config{Err: &rendezvous.Failure{Reason: problem.Error(), Status: Status(problem)}})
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

func (j Joiner) meet(ctx context.Context, cfg rendezvous.Config) (*rendezvous.Group, error) {
	t := &j.Task
	if t.ID.Size >= bigJob {
		runtime.GOMAXPROCS(min(runtime.NumCPU(), 4))
	}
	cfg.Rank, cfg.Size, cfg.Node, cfg.Nodes, cfg.LocalSize = t.ID.Rank, t.ID.Size, t.ID.Node, t.ID.Nodes, t.ID.LocalSize
	cfg.MasterAddr, cfg.MasterPort, cfg.Interface = t.ID.MasterAddr, t.ID.MasterPort, t.Interface
	cfg.Stay, cfg.NodeTimeout, cfg.SeparateLogs = t.Stays(), t.NodeTimeout, t.Traits.SeparateLogs
	cfg.Report = func(text string, forAll bool) {
		if tells, _ := control.Reporter(t.ID); tells || forAll {
			j.Say(text)
		}
	}
	limit := waiting.NewLimit(ctx, t.Timeout, func(text string) { cfg.Report(text, false) })
	first, err := discover.Find(ctx, discover.Request{ID: t.ID, Dir: t.RendezvousDir, Stay: cfg.Stay, Limit: limit, SpokePMI: j.SpokePMI})
	var group *rendezvous.Group
	for point := first; err == nil; {
		var stale bool
		if group, stale, err = j.attend(ctx, cfg, point, limit); !stale {
			break
		}
		point, err = point.Next()
	}
	if first != nil && first.Leave != nil {
		err = cmp.Or(err, first.Leave(err == nil))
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

func (j Joiner) attend(ctx context.Context, cfg rendezvous.Config, p *discover.MeetingPoint, limit waiting.Limit) (_ *rendezvous.Group, stale bool, _ error) {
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

// decide runs once for the job, on the server's task.
func (j Joiner) decide(spec *launch.Spec, roll rendezvous.Roll) (*control.Job, [][]byte, error) {
	first, err := plan.Decide(roll, spec.Runners[0].Rules)
	if err != nil {
		return nil, nil, err
	}
	r := reply{RunID: newRunID(spec)}
	if spec.Check {
		report := first.Check(spec.ID.Launcher)
		r.Check = &report
	} else if err := spec.CheckWarnings(first.Warnings); err != nil {
		return nil, nil, err
	} else {
		j.tell(control.Warning, first.Warnings)
	}
	j.tell(control.Note, first.Notes)
	var job *control.Job
	if spec.Stays() {
		job = planJob(spec, roll, first)
		r.Coordinator = job.Leader(0, spec.ID.Rank)
	}
	replies := make([][]byte, len(first.Tasks))
	for task := range replies {
		r.TaskPlan = first.Tasks[task]
		replies[task], _ = json.Marshal(r)
		r.Check = nil
	}
	return job, replies, nil
}

func (j Joiner) tell(kind control.NoticeKind, texts []string) {
	for _, plain := range texts {
		if text := j.Text.Notice(control.Notice{Kind: kind, Text: plain}); text != "" {
			j.Say(text)
		}
	}
}

func planJob(spec *launch.Spec, roll rendezvous.Roll, first *plan.Plan) *control.Job {
	job := &control.Job{Runners: []control.Runner{{Tasks: first.Tasks}}}
	for _, m := range roll.Members {
		job.Nodes = append(job.Nodes, m.Node)
	}
	for _, runner := range spec.Runners[1:] {
		later, err := plan.Decide(roll, runner.Rules)
		if err == nil {
			err = spec.CheckWarnings(later.Warnings)
		}
		if err != nil {
			job.Runners = append(job.Runners, control.Runner{Tasks: make([]plan.TaskPlan, len(job.Nodes)), Err: err.Error()})
		} else {
			job.Runners = append(job.Runners, control.Runner{Tasks: later.Tasks, Warnings: later.Warnings})
		}
	}
	return job
}

// newRunID makes a name for this launch that no other has.
func newRunID(spec *launch.Spec) string {
	id := time.Now().UTC().Format("20060102-150405-")
	if spec.Traits.SlurmStep {
		id += spec.ID.Job + "-"
	}
	return id + strings.ToLower(rand.Text()[:6])
}

// findInterface returns a function that gives the interface to name to Gloo, or
// "" if there is no need. Gloo tells its peers the address of its own host name,
// which may be 127.0.1.1 or on a network that they are not on. The name is looked
// up during the rendezvous.
func (j Joiner) findInterface() func(*rendezvous.Group) string {
	t := &j.Task
	own := make(chan []string, 1)
	ask := t.Interface == "" && t.ID.LocalSize != t.ID.Size && t.Env.Get("GLOO_SOCKET_IFNAME") == ""
	if ask {
		go func() { own <- network.Resolve(context.Background(), t.Self.Hostname) }()
	}
	return func(group *rendezvous.Group) string {
		if t.Interface == "" && (!ask || group.NodeCount == 1) {
			return ""
		}
		if ask {
			if addrs := <-own; len(addrs) > 0 && addrs[0] == group.Addr {
				return ""
			}
		}
		return network.Device(group.Addr)
	}
}
