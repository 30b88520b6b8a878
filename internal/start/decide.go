package start

// The rendezvous's server plans the job, once, and replies to each task.

import (
	"crypto/rand"
	"encoding/json"
	"strings"
	"time"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/start/plan"
	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/internal/start/spec"
	"github.com/rankshim/rankshim/rendezvous"
)

// Decision is the server's.
type Decision struct {
	Plan    *plan.Plan
	job     *roster.Job // if the tasks stay in touch
	replies [][]byte
}

// reply is what the server sends each task.
type reply struct {
	roster.TaskPlan
	RunID       string
	Coordinator roster.Coordinator `json:",omitzero"`
	Check       json.RawMessage    `json:",omitempty"` // raw, because JSON's first use of each type costs every rank time
}

// Decide plans the job from one of its runners on. s is the server's own. That
// may be a manager, which comes after the roll's tasks and has nothing to run.
func Decide(s *spec.Spec, roll rendezvous.Roll, runner int, runID string) (*Decision, error) {
	first, err := plan.Decide(roll, s.Runners[runner].Rules)
	if err != nil {
		return nil, err
	}
	d, r, tasks := &Decision{Plan: first}, reply{RunID: runID}, first.Tasks
	if s.Check {
		r.Check, _ = json.Marshal(first.Check(s.ID.Launcher))
	}
	if s.Stays() {
		d.job = planJob(s, roll, runner, first)
		r.Coordinator, tasks = d.job.Coordinator(runner, s.ID.Rank), d.job.Runners[runner].Tasks
	}
	for _, r.TaskPlan = range tasks {
		data, _ := json.Marshal(r)
		d.replies, r.Check = append(d.replies, data), nil
	}
	return d, nil
}

// planJob plans the runners from the current one on. A later runner's warnings and
// error are kept until it is about to start.
func planJob(s *spec.Spec, roll rendezvous.Roll, current int, planned *plan.Plan) *roster.Job {
	job := &roster.Job{Runners: make([]roster.Runner, len(s.Runners))}
	for _, m := range roll.Members {
		job.Nodes = append(job.Nodes, m.Node)
	}
	if s.ID.Rank == len(roll.Members) {
		job.Nodes = append(job.Nodes, s.ID.Node)
	}
	for i := current; i < len(job.Runners); i++ {
		r := &job.Runners[i]
		r.Tasks = make([]roster.TaskPlan, len(job.Nodes))
		var err error
		if i > current {
			if planned, err = plan.Decide(roll, s.Runners[i].Rules); err == nil {
				r.Warnings, err = planned.Warnings, s.CheckWarnings(planned.Warnings)
			}
		}
		if err != nil {
			r.Err = err.Error()
		} else {
			copy(r.Tasks, planned.Tasks)
		}
	}
	return job
}

// NewRunID makes a name for this launch that no other has.
func NewRunID(launcher bootstrap.Identity) string {
	id := time.Now().UTC().Format("20060102-150405-")
	if launcher.Traits().SlurmStep {
		id += launcher.Job + "-"
	}
	return id + strings.ToLower(rand.Text()[:6])
}
