package main

// Launch lines that are valid, but almost surely not what was meant.

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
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
	case j.id.Launcher == "slurm" && j.id.Size == 1 && j.nproc == onePerTask && len(j.frameworks) == 0 &&
		j.launchFile == "" && !j.check && !startsRanks && len(j.gpus.visible().Entries) > 1 && os.Getenv("SLURM_STEP_GPUS") != "":
		warn("the job is one rank, but has %d GPUs; for a rank on each, use --ntasks-per-node=%[1]d, or rankshim --nproc-per-node=gpu",
			len(j.gpus.visible().Entries))
	}
	for _, arg := range j.command {
		if name, _, _ := strings.Cut(arg, "="); slices.Contains(unmistakable, name) && !startsRanks {
			warn("%s comes after the command, so the trainer gets it; if it is meant for rankshim, put it before %s", name, j.command[0])
		}
	}
}
