package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

// imitatedGPUs returns the shell's words for a node with two, which files in the folder gpus steer.
func imitatedGPUs(t *testing.T) string {
	return fmt.Sprintf("mkdir -p gpus; cp %s gpus/libcuda.so.1; export FAKE_NVML_GPUS=2 FAKE_NVML_DIR=$PWD/gpus LD_LIBRARY_PATH=$PWD/gpus:%s; ",
		clustertest.BuildC(t, "testdata/gpu/libcuda.c", "-shared", "-fPIC", "-pthread"), clustertest.NVMLDouble(t))
}

// The suite that scripts/test-gpu runs on real GPUs.
func TestGPUScenarios(t *testing.T) {
	c := clustertest.New(t, options{Nodes: 1, NoSlurm: true})
	suite := pythonCommand(t, clustertest.Torch, "scripts/test-gpu")
	if r := c.Run(t, "node1", suite); r.Status != 1 || !strings.Contains(r.Stderr, "has no GPU") {
		t.Errorf("without a GPU: %s", r)
	}
	job := c.Background(t, "node1", imitatedGPUs(t)+"ulimit -c 0; PYTHONDONTWRITEBYTECODE=1 PYTHONPATH="+clustertest.Path(t, "test/testdata/gpu")+" "+suite+" --timeout=5 --logs=logs")
	for rows := 0; job.Output().Status < 0; rows = len(lines(job.Output().Stdout)) {
		clustertest.Await(t, "the next row", func() bool { return job.Output().Status >= 0 || len(lines(job.Output().Stdout)) > rows })
	}
	r := job.Wait(t)
	if t.Log(r.Stdout); r.Status != 0 || strings.Contains(r.Stdout, "left out") {
		t.Fatalf("%s\n%s", r, must(t, c, "node1", "tail -n 25 logs/*.log"))
	}
	// The watchdog would have named the same rank, later.
	wantMatch(t, must(t, c, "node1", "cat logs/flight*.log"), `has hung for 1[0-7]s`)
}

func TestNothingIsAskedWhileTheJobMoves(t *testing.T) {
	c := newCluster(t, options{Nodes: 1, NoSlurm: true})
	clustertest.Need(t, clustertest.Python312)
	r := c.Run(t, "node1", imitatedGPUs(t)+`CUDA_VISIBLE_DEVICES=0,1 FAKE_NVML_LOG=asked rankshim --nproc-per-node=2 --hang-timeout=5 `+
		clustertest.Tool(clustertest.Python312, "bin/python")+` -c '
import ctypes, os, select, socket, time
ctypes.CDLL("libcuda.so.1")
if os.environ["RANK"] == "0":
    assert not select.select([socket.create_server(("127.0.0.1", 28028))], [], [], 9)[0], "RAS was asked"
else:
    for step in range(90): time.sleep(0.1)
assert not os.path.exists("asked"), "NVML was asked"'`)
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
