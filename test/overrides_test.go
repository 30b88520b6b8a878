// Overrides, as the libraries that trainers read their configs with see them.

package test

import (
	"os"
	"regexp"
	"slices"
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
		printf '%s\n' 'folder: !PLACEHOLDER' 'log: !ref <folder>/log' 'kernel: (3, 3)' 'pool: (1, 1)' 'lr: 0.1' \
			'optim: !new:argparse.Namespace' '  lr: !ref <lr>' >speech.yaml
		echo '{defaults: [optim: adam, _self_], seed: 1}' >conf/config.yaml; echo '{lr: 0.1, eps: 0.5}' >conf/optim/adam.yaml`)
	manual, _ := os.ReadFile(clustertest.Path(t, "docs/overrides.md"))
	recipe := regexp.MustCompile(`(?s)srun rankshim --config conf/config.yaml.*?\n\n`).FindString(string(manual))

	for name, test := range map[string]struct {
		environment clustertest.Component
		line, want  string
	}{
		"OmegaConf": {clustertest.Readers, "srun -N2 rankshim --optim.lr=3e-4 --seed=7 -- python train.py --config exp/run.yaml",
			"rank=0 host=node1 sum=3 lr=0.0003 seed=7 tag=s7\nrank=1 host=node2 sum=3 lr=0.0003 seed=7 tag=s7"},
		"Lightning": {clustertest.Readers, "srun -N2 rankshim --model.lr=3e-4 --seed_everything=7 --set +model.decay=0.5 -- python lightning_cli.py fit --config=fit.yaml",
			"rank=0 host=node1 sum=3 lr=0.0003 decay=0.5 seed=7\nrank=1 host=node2 sum=3 lr=0.0003 decay=0.5 seed=7"},
		"Transformers": {clustertest.DeepSpeed, "rankshim --config hf.json --learning_rate=1e-5 -- rankshim --config hf.yaml --learning_rate=3e-4 --set +warmup_steps=5 -- " +
			"python hf_arguments.py hf.yaml hf.json", "Arguments(learning_rate=0.0003, warmup_steps=5)\nArguments(learning_rate=1e-05, warmup_steps=0)"},
		"tomllib": {clustertest.Readers, `rankshim --optim.lr=3e-4 -- python -c 'import sys, tomllib; print(tomllib.load(open(sys.argv[1], "rb")))' job.toml`,
			"{'optim': {'lr': 0.0003}}"},
		"HyperPyYAML": {clustertest.Readers, `rankshim --lr=0.5 --folder=/data '--pool=(2, 2)' -- python -c 'import sys, hyperpyyaml
print(hyperpyyaml.load_hyperpyyaml(open(sys.argv[1])))' speech.yaml`,
			"{'folder': '/data', 'log': '/data/log', 'kernel': (3, 3), 'pool': (2, 2), 'lr': 0.5, 'optim': Namespace(lr=0.5)}"},
		"Hydra, with an argument that names the file": {clustertest.Readers, strings.Replace(strings.TrimSpace(recipe), "train.py", "hydra_app.py", 1) + " conf/config.yaml",
			"seed=7 optim={'lr': 0.0003, 'eps': 0.5}"},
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

// The trainer saves beside its config, and knows nothing of rankshim.
func TestAnOverriddenRunSavesBesideItsConfig(t *testing.T) {
	c := newCluster(t, options{})
	must(t, c, login, `mkdir exp; printf 'LR: &lr 0.1\noptim:\n  rate: *lr\n  warmup: 10 # steps\n' >exp/run.yaml`)
	trainer := pythonCommand(t, clustertest.Torch, "test/testdata/readers/saves_beside.py")
	r := c.Run(t, login, "srun -N2 --ntasks-per-node=2 rankshim --LR=3e-4 --optim.warmup=100 -- "+trainer+" --config exp/run.yaml")
	if wantMessages(t, r, 0); strings.Count(r.Stdout, "sum=10 LR=3e-4 rate=0.0003 warmup=100\n") != 4 {
		t.Errorf("want four ranks with the new values, got %s", r)
	}
	wantMatch(t, must(t, c, login, "LC_ALL=C ls -A exp; ls $TMPDIR | grep -c rankshim-config; true"), `^model.pt\nrun.rankshim-\w{12}.yaml\nrun.yaml\n0\n$`)
}

func TestNodesWithOtherSettingsAreRefused(t *testing.T) {
	c := newCluster(t, options{Nodes: 3})
	must(t, c, login, "echo 'lr: 1' >run.yaml")
	const nodes = `between nodes: one version is on node\[1,3\], another on node2`
	for script, want := range map[string]string{
		`echo "lr: $odd" >$TMPDIR/run.yaml; rankshim --config $TMPDIR/run.yaml`: "the config or its overrides differ " + nodes,
		`RANKSHIM_OVERRIDES=--lr=$odd rankshim`:                                 "the config or its overrides differ " + nodes,
		`rankshim --RATE=$odd`:                                                  "the config or its overrides differ " + nodes,
		`rankshim --checkpoint=a --resume-args=--from=$odd`:                     "--resume-args differs " + nodes,
	} {
		wantRefusal(t, c.Run(t, login, `srun -N3 bash -c 'odd=$((SLURM_PROCID == 1)); `+script+` echo started run.yaml'`), 125, want)
	}
	wantMessages(t, c.Run(t, login, `srun -N3 bash -c 'rankshim --lr=2 --env HOST=$(hostname) true run.yaml'`), 0)
}

func TestACopyIsSeenInAContainerWithItsOwnTmp(t *testing.T) {
	clustertest.Need(t, clustertest.Apptainer)
	c := newCluster(t, options{})
	must(t, c, login, makeImage+"; mkdir exp; echo 'lr: 1' >exp/run.yaml; echo beside >exp/other")
	out := must(t, c, login, "srun -N2 rankshim --lr=2 -- "+clustertest.Tool(clustertest.Apptainer, "bin/apptainer")+
		` --quiet exec --no-privs --contain --bind /usr,$PWD/exp:/work/exp --pwd /work image sh -c 'cat $0 ${0%/*}/other' exp/run.yaml`)
	if want := []string{"beside", "beside", "lr: 2", "lr: 2"}; !slices.Equal(lines(out), want) {
		t.Errorf("want %q, got %q", want, out)
	}
}
