// Overrides, as the libraries that trainers read their configs with see them.

package test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

func TestOverridesReachRealReaders(t *testing.T) {
	clustertest.Need(t, clustertest.Readers, clustertest.DeepSpeed)
	c := clustertest.New(t, options{})
	must(t, c, login, `mkdir -p exp conf/optim; cp `+clustertest.Path(t, "test/testdata/readers")+`/*.py .; mv omega_train.py train.py
		echo '{width: 2, optim: {momentum: 0.9}}' >base.yaml
		echo '{base: ../base.yaml, seed: 1, optim: {lr: 0.1}, tag: "s${seed}"}' >exp/run.yaml
		echo '{seed_everything: 1, model: {lr: 0.1}, trainer: {accelerator: cpu, strategy: ddp, num_nodes: 2, devices: 1, max_epochs: 1,
			logger: false, enable_checkpointing: false, enable_progress_bar: false}}' >fit.yaml
		echo 'learning_rate: 0.1' >hf.yaml; echo '{"learning_rate": 0.1}' >hf.json; printf '[optim]\nlr = 0.1\n' >job.toml
		echo '{defaults: [optim: adam, _self_], seed: 1}' >conf/config.yaml; echo '{lr: 0.1, eps: 0.5}' >conf/optim/adam.yaml`)
	manual, _ := os.ReadFile(clustertest.Path(t, "docs/overrides.md"))
	recipe := regexp.MustCompile(`(?s)srun rankshim --config conf/config.yaml.*?\n\n`).FindString(string(manual))

	for name, test := range map[string]struct {
		environment clustertest.Component
		line, want  string
	}{
		"OmegaConf": {clustertest.Readers, "srun -N2 rankshim --optim.lr=3e-4 --seed=7 -- python train.py --config exp/run.yaml",
			"rank=0 host=node1 sum=3 run=run lr=0.0003 seed=7 tag=s7\nrank=1 host=node2 sum=3 run=run lr=0.0003 seed=7 tag=s7"},
		"Lightning": {clustertest.Readers, "srun -N2 rankshim --model.lr=3e-4 --seed_everything=7 --set +model.decay=0.5 -- python lightning_cli.py fit --config=fit.yaml",
			"rank=0 host=node1 sum=3 lr=0.0003 decay=0.5 seed=7\nrank=1 host=node2 sum=3 lr=0.0003 decay=0.5 seed=7"},
		"Transformers": {clustertest.DeepSpeed, "rankshim --config hf.json --learning_rate=1e-5 -- rankshim --config hf.yaml --learning_rate=3e-4 --set +warmup_steps=5 -- " +
			"python hf_arguments.py hf.yaml hf.json", "Arguments(learning_rate=0.0003, warmup_steps=5)\nArguments(learning_rate=1e-05, warmup_steps=0)"},
		"tomllib": {clustertest.Readers, `rankshim --optim.lr=3e-4 -- python -c 'import sys, tomllib; print(tomllib.load(open(sys.argv[1], "rb")))' job.toml`,
			"{'optim': {'lr': 0.0003}}"},
		"Hydra": {clustertest.Readers, strings.Replace(recipe, "train.py", "hydra_app.py", 1), "seed=7 optim={'lr': 0.0003, 'eps': 0.5}"},
	} {
		t.Run(name, func(t *testing.T) {
			r := c.Run(t, login, "export OMP_NUM_THREADS=1 PATH="+clustertest.Tool(test.environment, "bin")+":$PATH; "+test.line)
			if wantMessages(t, r, 0); !strings.Contains(strings.Join(lines(r.Stdout), "\n"), test.want) {
				t.Errorf("want %s, got %s", test.want, r)
			}
		})
	}
}
