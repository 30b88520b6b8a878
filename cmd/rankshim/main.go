// Rankshim starts distributed training under srun, mpirun or no launcher:
//
//	srun rankshim -- python train.py
//
// It works out this process's rank, meets the other ranks, and becomes the
// trainer, or supervises several. This package has the flags, the text of the
// messages and the exit status.
//
// Sizing the runtime by the cgroup costs every rank time, and gains nothing here.
//
//go:debug containermaxprocs=0
//go:debug updatemaxprocs=0
//go:debug decoratemappings=0
package main

import (
	"cmp"
	"os"
	"runtime"

	"github.com/rankshim/rankshim/internal/agent"
	"github.com/rankshim/rankshim/internal/start/discover"
	"github.com/rankshim/rankshim/internal/start/environ"
	"github.com/rankshim/rankshim/internal/start/spec"
	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/supervise/workers"
	"github.com/rankshim/rankshim/internal/sys/gpu"
	"github.com/rankshim/rankshim/internal/sys/proc"
	"github.com/rankshim/rankshim/internal/sys/waiting"
)

// What a trainer inherits from us belongs to one thread; see package proc.
func init() { runtime.LockOSThread() }

func main() {
	runtime.GOMAXPROCS(1) // fewer threads start sooner
	switch os.Args[0] {   // rankshim's three helpers are this program under other names
	case gpu.HelperName:
		os.Exit(gpu.Helper(os.Stdout))
	case discover.RelayName:
		os.Exit(discover.Relay(os.Args[1:]))
	case workers.GuardName:
		os.Exit(workers.Guard())
	}
	os.Exit(run(os.Args))
}

// run is the one pass. Each step takes values and returns values; only the last
// changes the process.
func run(args []string) int {
	r := read(args)
	f := r.Settings
	out := &printer{flags: f}
	switch {
	case r.print != "":
		return out.exit(output(r.print))
	case f.Help || f.Version:
		return out.exit(describe(f))
	case f.Status && r.problem != nil:
		return out.exit(r.problem)
	case f.Status:
		return out.exit(showStatus(f))
	}
	startup := agent.WatchStartup(f.Requeue)
	limit := waiting.NewLimit(startup.Context, f.Timeout, say)
	out.odd = pasted(args[1:], f.Command)
	resolved, problem := r.resolve(limit)
	if r.torchrun != nil { // a mistake ends it, since the line may not say where the other nodes are
		if r.problem == nil {
			r.problem = r.torchrun.Prepare(limit)
		}
		if r.problem != nil {
			return out.exit(r.problem)
		}
	}
	task, spokePMI, err := identify(f, limit)
	if err != nil {
		return out.exit(cmp.Or(problem, err))
	} else if out.odd != "" {
		task.Notes = append(task.Notes, out.odd)
	}
	out.id = task.ID
	out.trace("launcher %s, job %q, %d tasks", task.ID.Launcher, task.ID.Job, task.ID.Size)
	if task.ID.Note != "" && problem == nil { // before any wait
		out.tell(control.Note, []string{task.ID.Note})
	}

	joiner := agent.Joiner{Task: task, SpokePMI: spokePMI, Text: out.text(), Say: say, Hint: out.odd}
	switch contact := os.Getenv(discover.DriverVariable); {
	case task.SpareNodes < 0 || task.DryRun || contact == checkOnly:
	case contact == "" || !task.Traits.SlurmStep:
		return drive(out, joiner, startup, problem)
	default:
		if joiner.Point, err = discover.OfDriver(contact, task.ID.Node); err != nil {
			return out.exit(err)
		}
	}

	var spec *spec.Spec
	if problem == nil {
		joiner.Task, spec, problem = prepare(task, resolved, limit)
	}
	switch {
	case problem != nil && (task.DryRun || task.Traits.AlreadyBootstrapped):
		return out.exit(problem)
	case problem != nil:
		return out.exit(joiner.Fail(startup.Context, problem))
	case task.DryRun:
		return out.exit(out.showDryRun(spec))
	case task.Traits.AlreadyBootstrapped:
		return out.exit(execBootstrapped(out, spec, startup))
	}

	return start(out, joiner, spec, startup)
}

// start meets the other tasks, and then becomes the trainer, or supervises.
func start(out *printer, joiner agent.Joiner, spec *spec.Spec, startup *agent.Startup) int {
	joined, err := joiner.Join(startup.Context, spec)
	if err != nil {
		defer requeueAfter(err, joiner)
		return out.exit(err)
	}
	placement := joined.Placement
	out.trace("master is %s", environ.Endpoint(placement.MasterAddr, placement.MasterPort))
	if spec.Stays() {
		outcome, err := joiner.Run(spec, joined, startup)
		if err != nil {
			return out.exit(err)
		} else if outcome.Exec == nil {
			return outcome.Status
		}
		placement = *outcome.Exec
	}
	if spec.Check {
		return out.exit(out.showCheck(spec, joined.Check))
	}
	return out.exit(become(out, spec, placement, startup))
}

// execBootstrapped is for ranks that another program has brought together.
func execBootstrapped(out *printer, spec *spec.Spec, startup *agent.Startup) error {
	p, warnings, err := spec.PlanLocally(0)
	if err == nil && (spec.ID.Rank == 0 || spec.Strict) {
		err = out.reportWarnings(spec, warnings)
	}
	if err != nil {
		return err
	}
	if spec.ID.Rank == 0 {
		out.tell(control.Note, spec.Resources.Notes)
	}
	return become(out, spec, p, startup)
}

// become execs the task's one trainer. It returns only on failure.
func become(out *printer, spec *spec.Spec, p spec.Placement, startup *agent.Startup) error {
	trainers, err := spec.Trainers(p)
	if err != nil {
		return agent.Common(err)
	}
	t := trainers[0]
	if spec.BindCPUs {
		if _, err := proc.Bind(t.CPUs); err != nil {
			return err
		}
	}
	out.trace("running %s", t.File)
	if err := startup.BeforeExec(); err != nil {
		return err
	}
	return proc.Exec(t.File, t.Argv, t.Env.List())
}
