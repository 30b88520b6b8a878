package main

// --spare-nodes and --requeue, where no step is running yet.

import (
	"cmp"

	"github.com/rankshim/rankshim/internal/agent"
	"github.com/rankshim/rankshim/internal/start/discover"
	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/sys/proc"
	"github.com/rankshim/rankshim/internal/sys/slurm"
)

// checkOnly is the value of RANKSHIM_DRIVER in the step that --check starts. That
// step has no driver, and its tasks must not start steps of their own.
const checkOnly = "none"

func drive(out *printer, joiner agent.Joiner, startup *agent.Startup, problem error) int {
	nodes, err := joiner.Task.Allocation()
	if err = cmp.Or(problem, err); err != nil {
		return out.exit(agent.Common(err))
	}
	if joiner.Task.Check { // one step on all nodes, so that the spares are checked too
		argv, env := joiner.Task.Srun(nodes, joiner.Task.Argv)
		file, err := findCommand(argv[0], joiner.Task.Env)
		if err = cmp.Or(err, startup.BeforeExec()); err == nil {
			err = proc.Exec(file, argv, append(env, discover.DriverVariable+"="+checkOnly))
		}
		return out.exit(err)
	}
	status, err := joiner.Drive(nodes, startup)
	if err != nil {
		defer requeueAfter(err, joiner)
		return out.exit(err)
	}
	return status
}

// requeueAfter is for a pre-emption warning that came during the rendezvous.
func requeueAfter(err error, joiner agent.Joiner) {
	first := joiner.Task.ID.Rank == 0 && joiner.Point == nil
	if joiner.Task.Requeue && first && control.Signal(agent.Status(err)-128).IsWarning() {
		_, text := slurm.Own().Requeue(false)
		say(text)
	}
}
