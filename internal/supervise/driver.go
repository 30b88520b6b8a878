package supervise

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/hang/status"
	"github.com/rankshim/rankshim/internal/start"
	"github.com/rankshim/rankshim/internal/start/discover"
	"github.com/rankshim/rankshim/internal/start/spec"
	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/supervise/policy"
	"github.com/rankshim/rankshim/internal/sys/hostlist"
	"github.com/rankshim/rankshim/internal/sys/slurm"
	"github.com/rankshim/rankshim/rendezvous"
)

// --spare-nodes. The driver is a rankshim in the batch script. It starts a step
// of rankshims, serves their rendezvous as one more task with no workers, and so
// has the coordinator. When that asks for other nodes, it starts another step.

// driver lasts from one step to the next.
type driver struct {
	*Session
	past    *policy.Past
	next    control.Relaunch
	fenced  time.Time // when next.Wait is over
	runners []spec.Runner
	told    []string       // warnings and notes
	ending  sync.WaitGroup // of earlier steps
}

// Drive runs the job on the allocation's nodes, and returns its status.
func Drive(l *start.Launch, text Text) (int, error) {
	nodes, err := allocation(&l.Task)
	if err != nil {
		return 0, start.Common(err)
	}
	if l.Check { // one step on all nodes, so that the spares are checked too. It has no driver.
		argv, env := srunCommand(&l.Task, nodes)
		file, err := start.FindCommand(argv[0], l.Env)
		if err == nil {
			err = l.Become(file, argv, append(env, discover.DriverVariable+"=none"))
		}
		return 0, err
	}
	d := &driver{Session: newSession(l, text, true), past: policy.NewPast(nodes, l.SpareNodes), runners: make([]spec.Runner, 1)}
	defer d.close()
	defer d.ending.Wait()
	l.Signals.Supervise()
	d.runID = start.NewRunID(bootstrap.Identity{Launcher: "slurm", Job: slurm.Own().ID})
	d.openRecord(true)
	d.past.Resuming = d.recall()
	defer status.Serve(d.status)()
	stopDropping := func() {}
	defer func() { stopDropping() }()
	for {
		lost := len(d.past.Lost)
		outcome := d.runStep()
		if outcome.Relaunch == nil {
			return outcome.Status, nil
		}
		d.next, d.fenced = *outcome.Relaunch, time.Now().Add(outcome.Relaunch.Wait)
		if len(d.past.Lost) > lost {
			stopDropping()
			stopDropping = d.dropLost()
		}
	}
}

// dropLost works in the background, since Slurm can take many seconds over it.
func (d *driver) dropLost() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	lost, done := slices.Clone(d.past.Lost), make(chan struct{})
	go func() {
		defer close(done)
		if err := slurm.Own().Drop(ctx, lost); err != nil && ctx.Err() == nil {
			d.Say("warning: the lost nodes are still the job's, so Slurm may end it unless it has --no-kill: " + err.Error())
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

func (d *driver) runStep() Outcome {
	tasks, _ := stepSize(&d.Task, len(d.past.Active))
	own, lost := driverSpec(d.Task, tasks), len(d.past.Lost)
	var contact string
	d.Route, contact = discover.NewDriver(own.ID.Node)
	d.Route.Point.Hint = fmt.Sprintf("rank %d is the rankshim that started the step", tasks)
	d.doing.Store(new("starting a step on " + hostlist.Fold(d.past.Active)))
	s := d.startStep(contact)
	joined, failed := s.join(own)
	own.Runners = d.runners
	loop := d.newLoop(own, joined)
	loop.cfg.Past, loop.cfg.From, loop.cfg.Failed, loop.queue = d.past, d.next, failed, s.signals
	loop.cfg.From.Wait = max(time.Until(d.fenced), 0)
	outcome := loop.run()
	s.end(failed != nil || len(d.past.Lost) > lost)
	return outcome
}

// decide plans a step as any server would, and checks it against the earlier ones.
func (d *driver) decide(own *spec.Spec, roll rendezvous.Roll) (_ *start.Decision, _ []policy.Finding, err error) {
	var first struct{ Outline spec.Outline }
	if json.Unmarshal(roll.Members[0].Note, &first) != nil || len(first.Outline.Runners) <= d.next.Attempt.Runner {
		return nil, nil, errors.New("rank 0 does not describe the job; give every node the same rankshim and launch file")
	}
	d.runners, own.Runners, roll.Members = first.Outline.Runners, first.Outline.Runners, roll.Members[:len(roll.Members)-1]
	for i := range d.runners {
		d.runners[i].Rules.EndWith, d.runners[i].Rules.HeterDevices = d.EndWith, d.HeterDevices
	}
	decision, err := start.Decide(own, roll, d.next.Attempt.Runner, d.runID)
	if err != nil {
		return nil, nil, err
	}
	shapes := decision.Plan.Shapes()
	if misfits := d.past.Misfits(d.next.Attempt.Runner, shapes); misfits != nil {
		return nil, misfits, errors.New(misfits[0].What)
	}
	untold := func(texts []string) []string {
		return slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return slices.Contains(d.told, text) })
	}
	if err := d.Warn(untold(decision.Plan.Warnings), untold(decision.Plan.Notes)); err != nil {
		return nil, d.past.Newcomers(err.Error()), err
	}
	d.past.Accept(d.next.Attempt.Runner, shapes)
	d.told = slices.Concat(d.told, decision.Plan.Warnings, decision.Plan.Notes)
	return decision, nil, nil
}
