package main

// Launch lines that are valid, but almost surely not what was meant.

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rankshim/rankshim/internal/config"
)

// unmistakable are our flags that no trainer is likely to have too.
var unmistakable = []string{
	"--nproc-per-node", "--supervise", "--virtual-local-rank", "--rendezvous-dir", "--bind-cpus", "--rank-args",
	"--tag-output", "--show-ranks", "--role-command", "--launch-file",
}

func (j *job) spotMistakes() {
	warn := func(format string, args ...any) { j.warnings = append(j.warnings, fmt.Sprintf(format, args...)) }
	runs := func(programs ...string) bool {
		return slices.ContainsFunc(j.command, func(arg string) bool { return slices.Contains(programs, filepath.Base(arg)) })
	}
	startsRanks := runs("rankshim", "torchrun", "torch.distributed.run", "torch.distributed.launch", "deepspeed", "accelerate")

	switch {
	case len(j.command) > 0 && slices.Contains([]string{"srun", "mpirun", "mpiexec"}, filepath.Base(j.command[0])):
		if !runs("rankshim") {
			warn("rankshim goes after %s, so that each rank runs it: %[1]s rankshim -- COMMAND", filepath.Base(j.command[0]))
		}
	case j.id.Warning != "" && (!j.supervised() || os.Getenv("SLURM_JOB_NUM_NODES") != "1"):
		warn("%s", j.id.Warning)
	case !startsRanks && j.leavesGPUsIdle():
		warn("one rank has a node's %d GPUs; for a rank on each, use srun --ntasks-per-node=%[1]d, or rankshim --nproc-per-node=gpu",
			len(j.gpus.visible().Entries))
	}
	for _, arg := range j.command {
		name, _, _ := strings.Cut(arg, "=")
		configured := func(v config.Var) bool { return j.config.File != "" && "--"+v.Name == name }
		if !startsRanks && (slices.Contains(unmistakable, name) || slices.ContainsFunc(j.overrides, configured) && !j.expand) {
			warn("%s comes after the command, so the trainer gets it; if it is meant for rankshim, put it before %s", name, j.command[0])
		}
	}
}

// leavesGPUsIdle finds Slurm's default of one task a node, on nodes of several
// GPUs, where nothing says that the user wants that.
func (j *job) leavesGPUsIdle() bool {
	meant := j.nproc != onePerTask || len(j.frameworks) > 0 || j.launchFile != "" || j.check ||
		j.env.Get("SLURM_GPUS_PER_TASK")+j.env.Get("JAX_LOCAL_DEVICE_IDS") != ""
	return j.id.Launcher == "slurm" && j.id.Size == len(j.id.Nodes) && !meant &&
		j.env.Get("SLURM_STEP_GPUS") != "" && len(j.gpus.visible().Entries) > 1
}
