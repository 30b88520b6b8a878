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

// --spare-nodes. The manager is a rankshim in the batch script. It starts a step
// of rankshims, serves their rendezvous as one more task with no workers, and so
// has the coordinator. When that asks for other nodes, it starts another step.

// manager lasts from one step to the next.
type manager struct {
	*Session
	past    *policy.Past
	next    control.Relaunch
	fenced  time.Time // when next.Wait is over
	runners []spec.Runner
	told    []string       // warnings and notes
	ending  sync.WaitGroup // of earlier steps
}

// Manage runs the job on the allocation's nodes, and returns its status.
func Manage(l *start.Launch, text Text) (int, error) {
	nodes, err := allocation(&l.Task)
	if err != nil {
		return 0, start.Common(err)
	}
	if l.Check { // one step on all nodes, so that the spares are checked too. It has no manager.
		argv, env := srunCommand(&l.Task, nodes)
		file, err := start.FindCommand(argv[0], l.Env)
		if err == nil {
			err = l.Become(file, argv, append(env, discover.ManagerVariable+"=none"))
		}
		return 0, err
	}
	m := &manager{Session: newSession(l, text, true), past: policy.NewPast(nodes, l.SpareNodes), runners: make([]spec.Runner, 1)}
	defer m.close()
	defer m.ending.Wait()
	l.Signals.Supervise()
	m.runID = start.NewRunID(bootstrap.Identity{Launcher: "slurm", Job: slurm.Own().ID})
	m.openRecord(true)
	m.past.Resuming = m.recall()
	defer status.Serve(m.status)()
	stopDropping := func() {}
	defer func() { stopDropping() }()
	for {
		lost := len(m.past.Lost)
		outcome := m.runStep()
		if outcome.Relaunch == nil {
			return outcome.Status, nil
		}
		m.next, m.fenced = *outcome.Relaunch, time.Now().Add(outcome.Relaunch.Wait)
		if len(m.past.Lost) > lost {
			stopDropping()
			stopDropping = m.dropLost()
		}
	}
}

// dropLost works in the background, since Slurm can take many seconds over it.
func (m *manager) dropLost() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	lost, done := slices.Clone(m.past.Lost), make(chan struct{})
	go func() {
		defer close(done)
		if err := slurm.Own().Drop(ctx, lost); err != nil && ctx.Err() == nil {
			m.Say("warning: the lost nodes are still the job's, so Slurm may end it unless it has --no-kill: " + err.Error())
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

func (m *manager) runStep() Outcome {
	tasks, _ := stepSize(&m.Task, len(m.past.Active))
	own, lost := managerSpec(m.Task, tasks), len(m.past.Lost)
	var contact string
	m.Route, contact = discover.NewManager(own.ID.Node)
	m.Route.Point.Hint = fmt.Sprintf("rank %d is the rankshim that started the step", tasks)
	m.doing.Store(new("starting a step on " + hostlist.Fold(m.past.Active)))
	s := m.startStep(contact)
	joined, failed := s.join(own)
	own.Runners = m.runners
	loop := m.newLoop(own, joined)
	loop.cfg.Past, loop.cfg.From, loop.cfg.Failed, loop.queue = m.past, m.next, failed, s.signals
	loop.cfg.From.Wait = max(time.Until(m.fenced), 0)
	outcome := loop.run()
	s.end(failed != nil || len(m.past.Lost) > lost)
	return outcome
}

// decide plans a step as any server would, and checks it against the earlier ones.
func (m *manager) decide(own *spec.Spec, roll rendezvous.Roll) (_ *start.Decision, _ []policy.Finding, err error) {
	var first struct{ Outline spec.Outline }
	if json.Unmarshal(roll.Members[0].Note, &first) != nil || len(first.Outline.Runners) <= m.next.Attempt.Runner {
		return nil, nil, errors.New("rank 0 does not describe the job; give every node the same rankshim and launch file")
	}
	m.runners, own.Runners, roll.Members = first.Outline.Runners, first.Outline.Runners, roll.Members[:len(roll.Members)-1]
	for i := range m.runners {
		m.runners[i].Rules.EndWith, m.runners[i].Rules.HeterDevices = m.EndWith, m.HeterDevices
	}
	decision, err := start.Decide(own, roll, m.next.Attempt.Runner, m.runID)
	if err != nil {
		return nil, nil, err
	}
	shapes := decision.Plan.Shapes()
	if misfits := m.past.Misfits(m.next.Attempt.Runner, shapes); misfits != nil {
		return nil, misfits, errors.New(misfits[0].What)
	}
	untold := func(texts []string) []string {
		return slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return slices.Contains(m.told, text) })
	}
	if err := m.Warn(untold(decision.Plan.Warnings), untold(decision.Plan.Notes)); err != nil {
		return nil, m.past.Newcomers(err.Error()), err
	}
	m.past.Accept(m.next.Attempt.Runner, shapes)
	m.told = slices.Concat(m.told, decision.Plan.Warnings, decision.Plan.Notes)
	return decision, nil, nil
}
