package agent

// --spare-nodes. The driver is a rankshim in the batch script. It starts a step
// of rankshims, serves their rendezvous as one more task with no workers, and so
// has the coordinator. When that asks for other nodes, it starts another step.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/rankshim/rankshim/internal/start/discover"
	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/supervise/workers"
	"github.com/rankshim/rankshim/internal/sys/slurm"
	"github.com/rankshim/rankshim/rendezvous"
)

// stepEnd is how long srun gets to end by itself, once its tasks are told to.
const stepEnd = 10 * time.Second

// driver lasts from one step to the next.
type driver struct {
	Joiner
	job     slurm.Job
	pool    *control.Pool
	next    control.Relaunch
	fenced  time.Time // when next.Wait is over
	runID   string
	step    *step
	signals chan os.Signal
	out     *workers.Output
	ending  sync.WaitGroup // of earlier steps
}

type step struct {
	id            string // Slurm's, once a task has told it
	nodes, spares []string
	srun          *exec.Cmd
	exited        chan struct{}
}

// Drive runs the job on an allocation's nodes, and returns its status.
func (j Joiner) Drive(nodes []string, startup *Startup) (int, error) {
	d := &driver{Joiner: j, job: slurm.Own(), pool: control.NewPool(nodes, j.Task.SpareNodes), signals: startup.handOver(false)}
	d.out = workers.NewOutput(max(j.Task.Grace, control.Patience), true)
	d.Say = d.out.Say
	defer d.out.Flush(time.Second)
	defer d.ending.Wait()
	stopDropping := func() {}
	defer func() { stopDropping() }()
	for {
		lost := len(d.pool.Lost)
		outcome, err := d.runStep()
		d.endStep(len(d.pool.Lost) > lost)
		if err != nil || outcome.Relaunch == nil {
			return outcome.Status, err
		}
		d.next = *outcome.Relaunch
		d.fenced = time.Now().Add(d.next.Wait)
		if len(d.pool.Lost) > lost {
			stopDropping()
			stopDropping = d.dropLost()
		}
	}
}

// dropLost works in the background, since Slurm can take many seconds over it.
func (d *driver) dropLost() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	lost, done := slices.Clone(d.pool.Lost), make(chan struct{})
	go func() {
		defer close(done)
		if err := d.job.Drop(ctx, lost); err != nil && ctx.Err() == nil {
			d.out.Say("warning: the lost nodes are still the job's, so Slurm may end it unless it has --no-kill: " + err.Error())
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

func (d *driver) runStep() (Outcome, error) {
	tasks, _ := d.Task.StepSize(len(d.pool.Active))
	spec := d.Task.DriverSpec(tasks)
	point, contact := discover.NewDriver(spec.ID.Node)
	point.Point.Hint = fmt.Sprintf("rank %d is the rankshim that started the step", tasks)
	if err := d.startStep(contact); err != nil {
		return Outcome{}, err
	}
	j := d.Joiner
	j.Task, j.Point, j.driver = spec.Task, point, d
	// Under a name of its own it would count as a node, and have to reach the master port.
	j.Task.ID.Node, j.Task.ID.Nodes = d.pool.Active[0], d.pool.Active

	ctx, stop := d.watchStart()
	j.Say = func(text string) {
		if ctx.Err() == nil { // else the rendezvous would tell our own reason as a rank's
			d.Say(text)
		}
	}
	joined, err := j.Join(ctx, spec)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	dead := stop()
	j.Say = d.Say
	// A failure with a status of its own is a task's or a signal's, and no node's.
	if f, told := errors.AsType[*rendezvous.Failure](err); err != nil && (!told || f.Status == 0) && dead == nil && d.step.id == "" {
		dead = d.unreachable(d.step)
	}
	switch {
	case err == nil:
		return j.run(spec, joined, inputs{signals: d.signals}, d.out, nil)
	case dead == nil:
		return Outcome{}, err
	}
	v := d.pool.Unreachable(dead)
	d.Say(d.Text.Verdict(d.next.Attempt, v))
	for _, r := range v.Records(d.next.Attempt) {
		if d.runID != "" {
			record(d.out, d.Task.RunDir(d.runID), r)
		}
	}
	if v.Replaced == "" {
		return Outcome{Finish: control.Finish{Status: v.Status}}, nil
	}
	return Outcome{Finish: control.Finish{Relaunch: &control.Relaunch{Attempt: d.next.Attempt, Wait: time.Until(d.fenced)}}}, nil
}

func (d *driver) startStep(contact string) error {
	argv, env := d.Task.Srun(d.pool.Active, d.Task.Argv)
	d.Text.Trace(fmt.Sprint("running ", argv))
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(env, discover.DriverVariable+"="+contact), os.Stdin, os.Stdout, os.Stderr
	// Out of Ctrl-C's reach: signals go to the workers through us.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("cannot start the step: %w", err)
	}
	s := &step{nodes: slices.Clone(d.pool.Active), spares: slices.Clone(d.pool.Spare), srun: cmd, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // the verdict tells; after a lost node, srun's status means nothing
		close(s.exited)
	}()
	d.step = s
	return nil
}

// watchStart ends the rendezvous at a signal, at srun's exit, or when a node has
// taken the node timeout to arrive and proves to be dead. stop returns such nodes.
func (d *driver) watchStart() (_ context.Context, stop func() []string) {
	ctx, cancel := context.WithCancelCause(context.Background())
	s, found, done := d.step, make(chan []string, 1), make(chan []string)
	go func() {
		var dead []string
		defer func() { done <- dead }()
		for slow := time.After(d.Task.NodeTimeout); ctx.Err() == nil; {
			select {
			case <-ctx.Done():
			case sig := <-d.signals:
				cancel(endedBy(sig.(syscall.Signal)))
				go func() { d.signals <- sig }() // again, in case the step has started all the same
			case <-s.exited:
				cancel(fmt.Errorf("srun ended with %s before the step had started", s.srun.ProcessState))
			case <-slow:
				go func() { found <- d.unreachable(s) }()
			case dead = <-found:
				if slow = time.After(d.Task.NodeTimeout); dead != nil {
					cancel(errors.New("a node does not answer"))
				}
			}
		}
	}()
	return ctx, func() []string {
		cancel(nil)
		return <-done
	}
}

// unreachable finds no evidence against the nodes if none can be reached.
func (d *driver) unreachable(s *step) []string {
	dead := d.job.Unreachable(s.nodes)
	if len(dead) == len(s.nodes) && len(d.job.Unreachable(s.spares)) == len(s.spares) {
		return nil
	}
	return dead
}

// endStep does not wait for a step that has lost a node, since srun would wait for that node.
func (d *driver) endStep(lost bool) {
	s := d.step
	if d.step = nil; s == nil {
		return
	}
	patience := stepEnd
	if lost {
		patience = time.Second // for the other nodes' last output
	}
	d.ending.Go(func() {
		select {
		case <-s.exited:
			return
		case <-time.After(patience):
		}
		_ = s.srun.Process.Signal(syscall.SIGTERM) // it has Slurm kill the step
		select {
		case <-s.exited:
		case <-time.After(time.Second):
			_ = s.srun.Process.Kill()
		}
		if s.id != "" {
			_, _ = slurm.Run("scancel", s.id) // it may have ended meanwhile
		}
	})
	if !lost {
		d.ending.Wait()
	}
}
