package agent

// The rendezvous's server plans the job, once, and replies to each task.

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/rankshim/rankshim/internal/start/plan"
	"github.com/rankshim/rankshim/internal/start/spec"
	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/rendezvous"
)

func (j Joiner) decide(spec *spec.Spec, roll rendezvous.Roll) (*control.Job, [][]byte, error) {
	r := reply{}
	if d := j.driver; d != nil {
		var err error
		if roll, r, err = d.adopt(spec, roll); err != nil {
			return nil, nil, err
		}
	} else {
		r.RunID = newRunID(spec)
	}
	first, err := plan.Decide(roll, spec.Runners[r.First.Runner].Rules)
	if err != nil {
		return nil, nil, err
	}
	switch {
	case r.Resumed:
	case spec.Check:
		r.Check = new(first.Check(spec.ID.Launcher))
		j.Text.Tell(j.Say, control.Note, first.Notes)
	default:
		if err := spec.CheckWarnings(first.Warnings); err != nil {
			return nil, nil, err
		}
		j.Text.Tell(j.Say, control.Warning, first.Warnings)
		j.Text.Tell(j.Say, control.Note, first.Notes)
	}
	var job *control.Job
	tasks := first.Tasks
	if spec.Stays() {
		job = j.planJob(spec, roll, r.First.Runner, first)
		r.Coordinator, tasks = job.CoordinatorInfo(r.First.Runner, spec.ID.Rank), job.Runners[r.First.Runner].Tasks
	}
	replies := make([][]byte, len(tasks))
	for task := range replies {
		r.TaskPlan = tasks[task]
		r.Checked = j.driver != nil && (task == spec.ID.Rank || slices.Contains(j.driver.pool.Checked, job.Nodes[task]))
		replies[task], _ = json.Marshal(r)
		r.Check = nil
	}
	return job, replies, nil
}

// adopt copies the runners that rank 0 has sent into the driver's spec. It removes
// the driver from the members, since it has no workers to plan.
func (d *driver) adopt(spec *spec.Spec, roll rendezvous.Roll) (rendezvous.Roll, reply, error) {
	var first joinRequest
	if json.Unmarshal(roll.Members[0].Note, &first) != nil || first.Outline == nil || len(first.Outline.Runners) <= d.next.Attempt.Runner {
		return roll, reply{}, errors.New("rank 0 does not describe the job; give every node the same rankshim and launch file")
	}
	d.step.id, spec.Runners, spec.ID.Job = first.Outline.Step, first.Outline.Runners, d.job.ID
	resumed := d.runID != ""
	if !resumed {
		d.runID = newRunID(spec)
	}
	roll.Members = roll.Members[:len(roll.Members)-1]
	return roll, reply{RunID: d.runID, First: d.next.Attempt, Resumed: resumed}, nil
}

// planJob plans the runners from the current one on. A later runner's warnings and
// error are kept until it is about to start.
func (j Joiner) planJob(spec *spec.Spec, roll rendezvous.Roll, current int, planned *plan.Plan) *control.Job {
	job := &control.Job{Runners: make([]control.Runner, len(spec.Runners))}
	for _, m := range roll.Members {
		job.Nodes = append(job.Nodes, m.Node)
	}
	if j.driver != nil {
		job.Nodes = append(job.Nodes, spec.ID.Node)
	}
	for i := current; i < len(job.Runners); i++ {
		r := &job.Runners[i]
		r.Tasks = make([]plan.TaskPlan, len(job.Nodes))
		var err error
		if i > current {
			if planned, err = plan.Decide(roll, spec.Runners[i].Rules); err == nil {
				r.Warnings, err = planned.Warnings, spec.CheckWarnings(planned.Warnings)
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

// newRunID makes a name for this launch that no other has.
func newRunID(spec *spec.Spec) string {
	id := time.Now().UTC().Format("20060102-150405-")
	if spec.Traits.SlurmStep {
		id += spec.ID.Job + "-"
	}
	return id + strings.ToLower(rand.Text()[:6])
}
