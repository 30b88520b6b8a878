package framework

// Lightning takes RANK only if there is a torchrun id; but with one, it stops
// requeueing on SIGUSR1. So it gets one except where Slurm's own numbers are
// right and it will use them: a worker per task, in a job that it does not take
// for an interactive one. Under --virtual-local-rank it would want `devices` to be
// both the tasks on a node and the one GPU in sight.

import "github.com/rankshim/rankshim/internal/start/environ"

var lightning = Framework{Name: "lightning", always: func(env *environ.Env, f *Facts) {
	job := env.Get("SLURM_JOB_NAME")
	slurm := f.Launcher.SlurmStep && !f.FanOut && job != "bash" && job != "interactive"
	if slurm && !f.HiddenRanks {
		env.Unset("TORCHELASTIC_RUN_ID")
	} else {
		env.Set("TORCHELASTIC_RUN_ID", "rankshim-"+f.RunID) // bootstrap knows the prefix
	}
	// It refuses --ntasks without --ntasks-per-node.
	if slurm && f.Plan.WorldSize > 1 {
		env.Default("SLURM_NTASKS_PER_NODE", environ.Number(f.Plan.LocalSize))
	}
}}
