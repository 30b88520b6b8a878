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
			r := c.Run(t, "node1", onStandIn(t, torch)+"python "+clustertest.Path(t, "scripts/test-gpu")+" --timeout=5 --logs=logs")
			t.Log(r.Stdout)
			if r.Status != 0 || strings.Contains(r.Stdout, "left out") {
				t.Fatalf("%s\n%s", r, c.Run(t, "node1", "tail -n 25 logs/*.log").Stdout)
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

func TestNothingIsAskedWhileTheJobMoves(t *testing.T) {
	c := newCluster(t, options{Nodes: 1, NoSlurm: true})
	r := c.Run(t, "node1", onStandIn(t, clustertest.TorchCUDA211)+
		"env FAKE_NVML_LOG=nvml.log "+
		"rankshim --nproc-per-node=2 --hang-timeout=5 python "+clustertest.Path(t, "test/testdata/hangs/nccl_unasked.py"))
	wantMessages(t, r, 0)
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
