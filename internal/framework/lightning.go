package framework

// Lightning takes RANK only if there is a torchrun id; but with one, it stops
// requeueing on SIGUSR1. So it gets one except where Slurm's own numbers are
// right and it will use them: a worker per task, in a job that it does not take
// for an interactive one.

import "github.com/rankshim/rankshim/internal/environ"

var lightning = Framework{Name: "lightning", always: func(env *environ.Env, f *Facts) {
	job := env.Get("SLURM_JOB_NAME")
	if !f.Launcher.SlurmStep || f.FanOut || job == "bash" || job == "interactive" {
		env.Set("TORCHELASTIC_RUN_ID", "rankshim-"+f.RunID) // bootstrap knows the prefix
		return
	}
	env.Unset("TORCHELASTIC_RUN_ID")
	// It refuses --ntasks without --ntasks-per-node.
	if f.Plan.WorldSize > 1 {
		env.Default("SLURM_NTASKS_PER_NODE", environ.Number(f.Plan.LocalSize))
	}
}}
