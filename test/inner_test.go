// rankshim in front of the launchers that people already have.

package test

import (
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

// withTools begins a script that finds an environment's programs on PATH.
func withTools(t *testing.T, tools clustertest.Component) string {
	t.Helper()
	clustertest.Need(t, tools)
	return "export OMP_NUM_THREADS=1 HF_HUB_OFFLINE=1 PATH=" + clustertest.Tool(tools, "bin") + ":$PATH; "
}

func TestALauncherBelowRankshimFormsOneWorld(t *testing.T) {
	tools := withTools(t, clustertest.Torch)
	c := clustertest.New(t, options{})
	scripts := clustertest.Path(t, "test/testdata/frameworks")
	must(t, c, login, `mkdir shim; ln -s "$(command -v rankshim)" shim/torchrun
		echo 'import subprocess, sys; sys.exit(subprocess.call(["torch" + "run", *sys.argv[1:]]))' >front.py
		printf '%s\n' 'compute_environment: LOCAL_MACHINE' 'distributed_type: MULTI_GPU' 'machine_rank: 0' 'num_machines: 1' 'num_processes: 2' \
			'use_cpu: false' 'mixed_precision: "no"' >one-machine.yaml`)
	const show = ` --no-python sh -c 'echo "rank=$RANK host=$(hostname) sum=$((WORLD_SIZE * (WORLD_SIZE + 1) / 2))"'`
	four, two := []string{"node1", "node1", "node2", "node2"}, []string{"node1", "node2"}
	for name, tc := range map[string]struct {
		command string
		hosts   []string
	}{
		"torchrun":                        {"torchrun --nproc_per_node 2 " + scripts + "/torch_sum.py", four},
		"torchrun with c10d, as a module": {"python -m torch.distributed.run --rdzv_backend=c10d --nproc_per_node 2" + show, four},
		"torchrun below a front end":      {"python front.py --nproc_per_node 2" + show, four},
		"the link below a front end":      {"env PATH=$PWD/shim:$PATH python front.py --nproc_per_node 2" + show, four},
		"accelerate with a config":        {"accelerate launch --config_file one-machine.yaml " + scripts + "/accelerate_sum.py", four},
		"accelerate with none":            {"accelerate launch " + scripts + "/accelerate_sum.py", two},
	} {
		t.Run(name, func(t *testing.T) {
			r := c.Run(t, login, tools+"srun -N2 rankshim --strict -- "+tc.command)
			wantRankSum(t, r, tc.hosts...)
			wantMessages(t, r, 0)
		})
	}
	t.Run("several tasks on a node", func(t *testing.T) {
		wantRefusal(t, c.Run(t, login, tools+"srun -N2 -n3 rankshim -- torchrun --no-python echo started"), 125, "would be started 2 times on node1")
	})
	t.Run("standalone", func(t *testing.T) {
		wantRefusal(t, c.Run(t, login, tools+"srun -N2 rankshim -- torchrun --standalone --no-python echo started"), 125, "has --standalone")
	})
}

func TestLLaMAFactoryOnTwoNodes(t *testing.T) {
	tools := withTools(t, clustertest.LLaMAFactory)
	c := clustertest.New(t, options{})
	// The base environment's torchrun would start the base's Python.
	must(t, c, login, tools+"python "+clustertest.Path(t, "test/testdata/frameworks/tiny_llama.py")+`
		mkdir bin; printf '#!/bin/sh\nexec python -m torch.distributed.run "$@"\n' >bin/torchrun; chmod +x bin/torchrun
		printf '%s\n' 'model_name_or_path: model' 'stage: sft' 'do_train: true' 'finetuning_type: full' 'dataset: pairs' 'template: empty' \
			'output_dir: out' 'per_device_train_batch_size: 1' 'max_steps: 9' 'report_to: none' >run.yaml`)
	// With no GPUs to count, it has to be asked to start its own workers.
	r := c.Run(t, login, tools+"PATH=$PWD/bin:$PATH FORCE_TORCHRUN=1 NPROC_PER_NODE=2 srun -N2 rankshim --max_steps=2 -- llamafactory-cli train run.yaml")
	if wantMessages(t, r, 0); strings.Count(r.Stdout, "world size: 4, device: cpu:0, distributed training: True") != 4 {
		t.Errorf("want four ranks of one world, got %s", r)
	}
	// Two steps of four ranks see all eight pairs.
	wantMatch(t, must(t, c, login, "cat out/trainer_state.json"), `(?s)"epoch": 1.0,.*"global_step": 2,`)
}

func TestALoneLightningScriptStartsItsOwnWorkers(t *testing.T) {
	trainer := frameworkScript(t, clustertest.Torch, "lightning_sum.py")
	c := clustertest.New(t, options{Nodes: 1, NoSlurm: true})
	wantRankSum(t, c.Run(t, "node1", "rankshim --LR=1 -- "+trainer+" --nodes=1 --devices=2"), "node1", "node1")
}
