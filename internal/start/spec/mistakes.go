package spec

// Launch lines that are valid, but almost surely not what was meant.

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/start/flags"
)

// unmistakable are our flags that no trainer is likely to have too.
var unmistakable = []string{
	"--nproc-per-node", "--supervise", "--virtual-local-rank", "--rendezvous-dir", "--bind-cpus", "--rank-args",
	"--tag-output", "--show-ranks", "--role-command", "--launch-file", "--spare-nodes", "--srun-args", "--stdin-rank",
}

func (t *Task) mistakes(devices bootstrap.Devices) (warnings []string) {
	runs := func(programs ...string) bool {
		return slices.ContainsFunc(t.Command, func(arg string) bool { return slices.Contains(programs, filepath.Base(arg)) })
	}
	startsRanks := runs("rankshim", "torchrun", "torch.distributed.run", "torch.distributed.launch", "deepspeed", "accelerate")

	switch {
	case len(t.Command) > 0 && slices.Contains([]string{"srun", "mpirun", "mpiexec"}, filepath.Base(t.Command[0])):
		if !runs("rankshim") {
			warnings = append(warnings, fmt.Sprintf("rankshim goes after %s, so that each rank runs it: %[1]s rankshim -- COMMAND", filepath.Base(t.Command[0])))
		}
	case t.ID.Warning != "" && t.SpareNodes < 0 && (!t.Supervised() || t.Env.Get("SLURM_JOB_NUM_NODES") != "1" || t.Env.Get("SLURM_HET_SIZE") != ""):
		warnings = append(warnings, t.ID.Warning)
	case !startsRanks && len(devices.Entries) > 1 && t.oneTaskANodeByDefault():
		warnings = append(warnings, fmt.Sprintf("one rank has a node's %d GPUs; for a rank on each, "+
			"use srun --ntasks-per-node=%[1]d, or rankshim --nproc-per-node=gpu", len(devices.Entries)))
	}
	for _, arg := range t.Command {
		name, _, _ := strings.Cut(arg, "=")
		configured := func(v config.Var) bool { return t.ConfigFile != "" && "--"+v.Name == name }
		if !startsRanks && (slices.Contains(unmistakable, name) || slices.ContainsFunc(t.overrides, configured) && !t.Expand) {
			warnings = append(warnings, fmt.Sprintf("%s comes after the command, so the trainer gets it; "+
				"if it is meant for rankshim, put it before %s", name, t.Command[0]))
		}
	}
	return warnings
}

// startsWorkers is true of a command that reads Kubeflow's count and starts that many
// itself, also within `bash -c`. In "--strategy deepspeed" the name is no command.
func startsWorkers(command []string) bool {
	all := strings.Fields(strings.Join(command, " "))
	for i, word := range all {
		switch name := filepath.Base(word); {
		case name == "torchrun", name == "torch.distributed.run", name == "torch.distributed.launch",
			name == "deepspeed" && i == 0, name == "launch" && i > 0 && filepath.Base(all[i-1]) == "accelerate":
			return true
		}
	}
	return false
}

// oneTaskANodeByDefault finds Slurm's default, where nothing says that the user wants it.
func (t *Task) oneTaskANodeByDefault() bool {
	meant := t.Workers != flags.OnePerTask || len(t.Frameworks) > 0 || t.LaunchFile != "" || t.Check ||
		t.Env.Get("SLURM_GPUS_PER_TASK")+t.Env.Get("JAX_LOCAL_DEVICE_IDS") != ""
	return t.Traits.SlurmStep && t.ID.Size == len(t.ID.Nodes) && !meant && t.Env.Get("SLURM_STEP_GPUS") != ""
}
