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

func (s *Spec) mistakes(devices bootstrap.Devices) (warnings []string) {
	hasOwnFlags := s.launchers != nil || slices.ContainsFunc(s.Command, func(arg string) bool { return filepath.Base(arg) == "rankshim" })
	if !hasOwnFlags && !s.startsOwnWorkers() && len(devices.Entries) > 1 && s.oneTaskANodeByDefault() {
		warnings = append(warnings, fmt.Sprintf("one rank has a node's %d GPUs; for a rank on each, "+
			"use srun --ntasks-per-node=%[1]d, or rankshim --nproc-per-node=gpu", len(devices.Entries)))
	}
	for _, arg := range s.Command {
		name, _, _ := strings.Cut(arg, "=")
		configured := func(v config.Var) bool { return s.ConfigFile != "" && "--"+v.Name == name }
		if !hasOwnFlags && (slices.Contains(unmistakable, name) || slices.ContainsFunc(s.overrides, configured) && !s.Expand) {
			warnings = append(warnings, fmt.Sprintf("%s comes after the command, so the trainer gets it; "+
				"if it is meant for rankshim, put it before %s", name, s.Command[0]))
		}
	}
	return warnings
}

// lacksXPUs is for a stage that surely has a process on this node. The plan warns of a missing GPU, but knows of no XPU.
func (t *Task) lacksXPUs(m Machine) []string {
	for i, device := range t.HeterDevices {
		if device == "xpu" && m.NoAccelerator && t.HeterCounts[i] >= t.ID.Size {
			return []string{fmt.Sprintf("--heter-devices puts stage %d on XPUs, but %s has no accelerator; give that stage cpu", i+2, t.ID.Node)}
		}
	}
	return nil
}

// oneTaskANodeByDefault finds Slurm's default, where nothing says that the user wants it.
func (t *Task) oneTaskANodeByDefault() bool {
	meant := t.Workers != flags.OnePerTask || len(t.Frameworks) > 0 || t.LaunchFile != "" || t.Check ||
		t.Env.Get("SLURM_GPUS_PER_TASK")+t.Env.Get("JAX_LOCAL_DEVICE_IDS") != ""
	return t.Traits.SlurmStep && t.ID.Size == len(t.ID.Nodes) && !meant && t.Env.Get("SLURM_STEP_GPUS") != ""
}
