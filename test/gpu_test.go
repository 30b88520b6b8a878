package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

// onStandIn returns the words that run a command with four GPUs, where "python" has PyTorch's CUDA
// build and NCCL. The script says what is real there, and how to run one row of scripts/test-gpu by hand.
func onStandIn(t *testing.T, torch clustertest.Component) string {
	clustertest.Need(t, torch, clustertest.GCC)
	return fmt.Sprintf("TORCH=%s RANKSHIM_TEST_TOOLS=%s %s ", torch, clustertest.Tool("", ""), clustertest.Path(t, "test/testdata/cuda/run"))
}

// The suite that scripts/test-gpu runs on real GPUs. It keeps the cores busy, so nothing runs beside it.
func TestGPUScenarios(t *testing.T) {
	for _, torch := range clustertest.InTier(clustertest.TorchCUDA211, clustertest.TorchCUDA216) {
		t.Run(string(torch), func(t *testing.T) {
			c := clustertest.New(t, options{Nodes: 1, NoSlurm: true})
			suite := onStandIn(t, torch) + "python " + clustertest.Path(t, "scripts/test-gpu") + " --timeout=5 --jobs=4"
			// The rows that read a GPU's load go one at a time, so they get GPUs of their own, beside the rest.
			const alone = "NVML|--status|set-up"
			jobs := map[string]*clustertest.Job{
				"alone": c.Background(t, "node1", suite+" --logs=alone --only='^("+alone+")'"),
				"rest":  c.Background(t, "node1", suite+" --logs=rest --only='^(?!"+alone+")'"),
			}
			for logs, job := range jobs {
				r := job.Wait(t)
				t.Log(r.Stdout)
				if r.Status != 0 || strings.Contains(r.Stdout, "left out") {
					t.Errorf("%s\n%s", r, c.Run(t, "node1", "tail -n 25 "+logs+"/*.log").Stdout)
				}
			}
		})
	}
}

func TestGPUScenariosWithoutAGPU(t *testing.T) {
	c := newCluster(t, options{Nodes: 1, NoSlurm: true})
	r := c.Run(t, "node1", pythonCommand(t, clustertest.Torch, "scripts/test-gpu"))
	if r.Status != 1 || !strings.Contains(r.Stderr, "has no GPU") {
		t.Error(r)
	}
}

// The scenarios prove little unless ranks wait for each other as they do on GPUs, and only then.
func TestWaitsOnTheStandIn(t *testing.T) {
	t.Parallel()
	for _, torch := range clustertest.InTier(clustertest.TorchCUDA211, clustertest.TorchCUDA216) {
		t.Run(string(torch), func(t *testing.T) {
			c := newCluster(t, options{Nodes: 1, NoSlurm: true})
			r := c.Run(t, "node1", onStandIn(t, torch)+"rankshim --nproc-per-node=2 python "+clustertest.Path(t, "test/testdata/cuda/waits.py"))
			wantMessages(t, r, 0)
		})
	}
}

// As in a container for each rank. NCCL then reports the same pid for all.
func TestHangWhereEachRankIsPid1(t *testing.T) {
	c := newCluster(t, options{Nodes: 1, NoSlurm: true})
	r := c.Run(t, "node1", onStandIn(t, clustertest.TorchCUDA211)+"rankshim --nproc-per-node=3 --hang-timeout=5 --grace=1 "+
		"unshare --pid --fork --mount-proc python "+clustertest.Path(t, "scripts/gpu/trainer.py")+" stuck 0")
	wantMatch(t, r.Stderr, `has hung .*rank 2 on node1 is at trainer.py:\d+ in load_batch(.*\n)+.*rank 2 has not entered AllReduce \d+, which ranks 0-1 have`)
}

// As in a build from source. The path is the same in each run, so that the bytecode is compiled once.
func TestHangInBackwardOutsideSitePackages(t *testing.T) {
	c := newCluster(t, options{Nodes: 1, NoSlurm: true})
	torch := clustertest.Tool(clustertest.TorchCUDA211, "lib/python3.12/site-packages/torch")
	r := c.Run(t, "node1", onStandIn(t, clustertest.TorchCUDA211)+fmt.Sprintf(`sh -ec 'ln -s %s /dev/shm; export PYTHONPATH=/dev/shm
		python -c "import importlib.util; print(importlib.util.find_spec(\"torch\").origin)"
		rankshim --nproc-per-node=2 --hang-timeout=5 --grace=1 python %s backward 0'`, torch, clustertest.Path(t, "scripts/gpu/trainer.py")))
	wantMatch(t, r.Stdout, `^/dev/shm/torch/`)
	wantMatch(t, r.Stderr, `has hung .*rank 1 on node1 is at trainer.py:\d+ in load_batch, and the others wait for it`)
}

func TestNothingIsAskedWhileTheJobMoves(t *testing.T) {
	c := newCluster(t, options{Nodes: 1, NoSlurm: true})
	r := c.Run(t, "node1", onStandIn(t, clustertest.TorchCUDA211)+
		"env FAKE_NVML_LOG=nvml.log "+
		"rankshim --nproc-per-node=2 --hang-timeout=5 python "+clustertest.Path(t, "test/testdata/hangs/nccl_unasked.py"))
	if r.Status != 0 {
		t.Error(r)
	}
}

func TestStaticBuildOnGPUNodes(t *testing.T) {
	c := newCluster(t, options{Nodes: 2})
	// Each task gets a /dev of its own, so that the machine's GPUs make no difference.
	must(t, c, "node1", `mkdir dev; cat >with-dev <<'END'
mount -t tmpfs tmpfs dev; (cd dev; touch null $1); mount --bind /dev/null dev/null; mount --rbind dev /dev
shift; exec env -u CUDA_VISIBLE_DEVICES "$@"
END`)
	run := func(t *testing.T, setup, flags string) result {
		return c.Run(t, "node1", "srun -N2 --ntasks-per-node=2 unshare --mount sh -e with-dev "+setup+" "+clustertest.StaticRankshim(t)+" --strict "+flags+" true")
	}
	const note = `note: this rankshim was built without NVML, .*cannot see their health.*; use a release's default build`
	t.Run("no list", func(t *testing.T) { wantOnce(t, run(t, "nvidiactl", ""), 0, note) })
	t.Run("a list", func(t *testing.T) { wantOnce(t, run(t, "nvidiactl CUDA_VISIBLE_DEVICES=0,1", ""), 0, note) })
	t.Run("no driver", func(t *testing.T) { wantMessages(t, run(t, "null CUDA_VISIBLE_DEVICES=0,1", ""), 0) })
	t.Run("a count that needs NVML", func(t *testing.T) {
		wantOnce(t, run(t, "nvidiactl", "--nproc-per-node=auto"), 125, `built without NVML; set CUDA_VISIBLE_DEVICES or use the default build`)
	})
}
