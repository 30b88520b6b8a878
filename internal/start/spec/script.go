package spec

// Libraries with which each rank would silently train alone, found from what the trainer's script does.

import (
	"errors"
	"slices"

	"github.com/rankshim/rankshim/internal/start/flags"
	"github.com/rankshim/rankshim/internal/start/inner"
	"github.com/rankshim/rankshim/internal/start/script"
)

var lightningPackages = []string{"lightning", "pytorch_lightning", "lightning_fabric"}

// WithScripts adds the frameworks that the scripts call for. imported returns the code of their own modules.
func (t Task) WithScripts(scripts script.Scripts, imported func() script.Python) Task {
	t.Settings, t.scripts = new(*t.Settings), scripts
	if t.Traits.AlreadyBootstrapped {
		return t
	}
	if inner.Find(t.Command, scripts, inner.Node{Env: t.Env}) != nil {
		if t.platformWorkers { // the launcher reads that count itself
			t.Workers = flags.OnePerTask
		}
		return t
	}
	lone := t.ID.Size == 1 && t.Workers == flags.OnePerTask && t.LaunchFile == "" && t.Servers == 0
	if lone || t.Servers > 0 {
		t.scripts.Python += imported()
	}
	if t.LaunchFile != "" || t.Needs().Scheduler {
		t.forksRoles = forksHetusRoles(scripts.Python + imported())
	}
	if lone {
		usesLightning := slices.Contains(t.Frameworks, "lightning") || t.scripts.Python.Imports(lightningPackages...)
		t.lightningStarts = usesLightning && !t.Traits.SlurmStep
	} else if name := t.frameworkOfScript(); name != "" && !slices.Contains(t.Frameworks, name) {
		t.Frameworks = append(slices.Clone(t.Frameworks), name)
	}
	return t
}

// frameworkOfScript leaves alone a job that the user has described to its framework in another way,
// unless several workers would share the place of one; keptFramework then decides.
func (t *Task) frameworkOfScript() string {
	shares := func(name string) bool {
		return t.inheritedJob(name) != nil && t.Workers != flags.OnePerTask && t.Workers != 1
	}
	switch code := t.scripts.Python; {
	case t.Needs().Endpoints || t.LaunchFile != "":
	case code.Has("MultiWorkerMirroredStrategy(") && (t.Env.Get("TF_CONFIG") == "" || shares("tensorflow")):
		return "tensorflow"
	case code.Imports("paddle") && code.Has("init_parallel_env(", "fleet.init(") &&
		(t.Env.Get("PADDLE_TRAINERS_NUM")+t.Env.Get("TRAINING_ROLE") == "" || shares("paddle")):
		return "paddle"
	case code.Has("jax.distributed.initialize()") && !t.Traits.SlurmStep && !code.Imports("mpi4py"):
		return "jax"
	}
	return ""
}

// startsOwnWorkers is true of a task that uses several GPUs by its own means.
func (s *Spec) startsOwnWorkers() bool {
	return s.launchers != nil || s.lightningStarts ||
		s.scripts.Python.Has(".spawn(", "start_processes(", "notebook_launcher(", "nn.DataParallel(")
}

// usesPaddlesGloo finds the calls in which, without it, each worker of a parameter-server job acts alone.
func (s *Spec) usesPaddlesGloo() bool {
	return s.scripts.Python.Has("barrier_worker(", "util.all_reduce(", "util.all_gather(", "util.barrier(", "fleet.metrics.")
}

func (s *Spec) judgeScript() (notes []string, refusal error) {
	if s.Traits.AlreadyBootstrapped {
		return nil, nil
	}
	code, fanOut := s.scripts.Python, s.Runners[0].workers > 1
	alwaysMPI := code.AlwaysImports("mpi4py") || script.Module(s.Command) == "mpi4py"
	switch {
	case fanOut && alwaysMPI && s.StandIn == nil:
		return nil, errors.New("the script imports mpi4py, which would give each of a task's workers a world of one; " +
			"have srun or mpirun start every rank, " +
			"and leave out --nproc-per-node. If each is meant to be alone in MPI, move that import into a function or a try")
	case fanOut && (alwaysMPI || code.Imports("mpi4py")):
		notes = append(notes, "with --nproc-per-node, mpi4py gives each worker a world of one; for MPI, have the launcher start every rank")
	}
	if s.onCPUs && code.Has("PartialState()") && !code.Has("Accelerator(", "TrainingArguments") {
		return nil, errors.New("there is no accelerator, and accelerate's PartialState() would run each rank alone; " +
			"write PartialState(cpu=True). " +
			"To run alone, start one task, or add --launcher=none")
	}
	if fanOut && s.Traits.SlurmStep && (slices.Contains(s.Frameworks, "lightning") || code.Imports(lightningPackages...)) {
		notes = append(notes, "with --nproc-per-node, Lightning does not handle SIGUSR1, which then kills it; "+
			"for its checkpoint and requeue, start a task per GPU with srun --ntasks-per-node")
	}
	return notes, nil
}
