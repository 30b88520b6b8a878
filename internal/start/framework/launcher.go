package framework

// JAX, Lightning and DeepSpeed read the launcher's variables behind RANK's
// back. Those are wrong under fan-out, --virtual-local-rank and srun
// --preserve-env, so they are made to describe the worker.

import "github.com/rankshim/rankshim/internal/start/environ"

var launcherRanks = Framework{purpose: "the worker's place, not the task's", always: func(env *environ.Env, f *Facts) {
	for _, pair := range f.Launcher.Aliases {
		if theirs, ours := env.Get(pair[0]), env.Get(pair[1]); theirs != "" && theirs != ours {
			env.Set(pair[0], ours)
		}
	}
}}
