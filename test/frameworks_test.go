// Real frameworks run scripts that know nothing of rankshim. Several of them run
// alone, silently, when set up wrongly, so every test checks a collective's result.
// Importing a framework takes seconds for each rank: use as few as prove the point.

package test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

// frameworkEnv keeps each rank to one thread, and JAX and TensorFlow from
// asking a cloud's metadata service.
const frameworkEnv = "env OMP_NUM_THREADS=1 JAX_PLATFORMS=cpu TPU_SKIP_MDS_QUERY=1 NO_GCE_CHECK=true TF_CPP_MIN_LOG_LEVEL=2 "

// pythonCommand returns the command that runs a file of the repository.
func pythonCommand(t *testing.T, framework clustertest.Component, file string) string {
	t.Helper()
	clustertest.Need(t, framework)
	return frameworkEnv + clustertest.Tool(framework, "bin/python") + " " + clustertest.Path(t, file)
}

func frameworkScript(t *testing.T, framework clustertest.Component, name string) string {
	t.Helper()
	return pythonCommand(t, framework, "test/testdata/frameworks/"+name)
}

// rankLines returns the ranks' reports in order. It does not rely on their
// starting a line, since libraries print on stdout too.
func rankLines(r clustertest.Result) []string {
	return slices.Sorted(slices.Values(regexp.MustCompile(`rank=\d+ .*`).FindAllString(r.Stdout, -1)))
}

// wantRankSum checks the output of a *_sum.py script, given each rank's host.
func wantRankSum(t *testing.T, r clustertest.Result, hosts ...string) {
	t.Helper()
	var want []string
	for rank, host := range hosts {
		want = append(want, fmt.Sprintf("rank=%d host=%s sum=%d", rank, host, len(hosts)*(len(hosts)+1)/2))
	}
	if r.Status != 0 || !slices.Equal(rankLines(r), want) {
		t.Errorf("want %q, got %s", want, r)
	}
}

// wantEqualWeights checks the output of ddp.py on four ranks.
func wantEqualWeights(t *testing.T, r clustertest.Result, masterAddr string) {
	t.Helper()
	weights := regexp.MustCompile(`weights=[0-9a-f]{16}`).FindString(r.Stdout)
	var want []string
	for rank := range 4 {
		want = append(want, fmt.Sprintf("rank=%d world_size=4 master_addr=%s %s", rank, masterAddr, weights))
	}
	if r.Status != 0 || !slices.Equal(rankLines(r), want) {
		t.Errorf("want %q, got %s", want, r)
	}
}

// killTrainer kills the Python process on a host that has the given text in
// its environment.
func killTrainer(t *testing.T, c *clustertest.Cluster, host, text string) {
	t.Helper()
	for _, p := range c.Processes(host) {
		if program, _, _ := strings.Cut(p.Command, " "); filepath.Base(program) != "python" {
			continue
		}
		if c.Run(t, host, fmt.Sprintf("grep -qzE '%s' /proc/%d/environ && kill -KILL %[2]d", text, p.PID)).Status == 0 {
			return
		}
	}
	t.Fatalf("no trainer on %s has %s: %v", host, text, c.Processes(host))
}

func TestExampleScripts(t *testing.T) {
	clustertest.Need(t, clustertest.Torch)
	c := clustertest.New(t, clustertest.Options{})
	// The scripts find python3 and mpirun on PATH.
	prepare := fmt.Sprintf("mkdir -p bin; ln -sf %s bin/python3; export PATH=~/bin:$PATH OMP_NUM_THREADS=1; cd %s\n",
		clustertest.Tool(clustertest.Torch, "bin/python"), clustertest.Path(t, "scripts/examples"))

	t.Run("train.sbatch", func(t *testing.T) {
		// Not sbatch --wait, which soon looks only every half minute.
		r := c.Run(t, clustertest.Login, prepare+`
			job=$(sbatch --parsable --output="$HOME/job.out" train.sbatch)
			while [[ $(squeue --noheader --jobs=$job) ]]; do sleep 0.2; done
			cat ~/job.out
			scontrol show job $job | grep -q JobState=COMPLETED`)
		wantEqualWeights(t, r, "node1")
	})
	t.Run("mpirun.sh", func(t *testing.T) {
		launcher, options, _ := strings.Cut(c.Mpirun(t, clustertest.OpenMPI4, "node2:2", "node1:2"), " ")
		r := c.Run(t, clustertest.Login, prepare+"ln -s $(command -v "+launcher+") ~/bin/mpirun; ./mpirun.sh "+options)
		wantEqualWeights(t, r, "node2")
	})
}

func TestFrameworksOnTwoHosts(t *testing.T) {
	c := clustertest.New(t, clustertest.Options{})
	for _, f := range []struct {
		name                string
		tools               clustertest.Component
		srunFlags, mpiFlags string
	}{
		{name: "torch", tools: clustertest.Torch},
		{name: "lightning", tools: clustertest.Torch},
		{name: "accelerate", tools: clustertest.Torch},
		{name: "jax", tools: clustertest.JAX},
		{name: "tensorflow", tools: clustertest.TensorFlow, mpiFlags: "--framework=tensorflow"},
	} {
		run := func(t *testing.T, launcher, flags string) {
			r := c.Run(t, clustertest.Login, launcher+" rankshim "+flags+" -- "+frameworkScript(t, f.tools, f.name+"_sum.py"))
			wantRankSum(t, r, "node1", "node2")
		}
		t.Run(f.name+" under srun", func(t *testing.T) { run(t, "srun -N2 --ntasks-per-node=1", f.srunFlags) })
		t.Run(f.name+" under Open MPI 5", func(t *testing.T) {
			run(t, c.Mpirun(t, clustertest.OpenMPI5, "node1:1", "node2:1"), f.mpiFlags)
		})
	}
}

func TestGlooWhereOwnNameIsLoopback(t *testing.T) {
	trainer := frameworkScript(t, clustertest.Torch, "torch_sum.py")
	debian := clustertest.Quirk{OwnAddr: "127.0.1.1"}
	c := clustertest.New(t, clustertest.Options{Quirks: map[string]clustertest.Quirk{"node1": debian, "node2": debian}})
	wantRankSum(t, c.Run(t, clustertest.Login, "srun -N2 rankshim -- "+trainer), "node1", "node2")
}

func TestTorchWithTorchrunsVariables(t *testing.T) {
	trainer := frameworkScript(t, clustertest.Torch, "torch_sum.py")
	c := clustertest.New(t, clustertest.Options{})
	t.Run("inherited agent store", func(t *testing.T) {
		r := c.Run(t, clustertest.Login, "TORCHELASTIC_USE_AGENT_STORE=True srun -N2 rankshim -- "+trainer)
		wantRankSum(t, r, "node1", "node2")
	})
	t.Run("nested under torchrun", func(t *testing.T) {
		// Slurm's variables are there too, and describe a world of one.
		torchrun := clustertest.Tool(clustertest.Torch, "bin/torchrun") + " --standalone --nproc-per-node=2 --no-python"
		wantRankSum(t, c.Run(t, clustertest.Login, "srun -n1 -w node2 "+torchrun+" rankshim -- "+trainer), "node2", "node2")
	})
}

func TestLightningLayouts(t *testing.T) {
	trainer := frameworkScript(t, clustertest.Torch, "lightning_sum.py")
	c := clustertest.New(t, clustertest.Options{})
	t.Run("mpirun in an allocation", func(t *testing.T) {
		r := c.Run(t, clustertest.Login, "salloc -N2 --ntasks-per-node=1 "+c.Mpirun(t, clustertest.OpenMPI4)+" rankshim -- "+trainer)
		wantRankSum(t, r, "node1", "node2")
	})
	for _, test := range []struct{ name, launch, args, hosts string }{
		{"cyclic", "srun -N2 --ntasks-per-node=2 --distribution=cyclic rankshim", "--devices=2", "node1 node2 node1 node2"},
		{"only --ntasks", "srun -n4 rankshim", "--nodes=1 --devices=4", "node1 node1 node1 node1"},
		{"fan-out", "srun -N2 --ntasks-per-node=1 rankshim --nproc-per-node=2", "--devices=2", "node1 node1 node2 node2"},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := c.Run(t, clustertest.Login, test.launch+" -- "+trainer+" "+test.args)
			wantRankSum(t, r, strings.Fields(test.hosts)...)
		})
	}
}

func TestLightningRequeuesOnUSR1(t *testing.T) {
	trainer := frameworkScript(t, clustertest.Torch, "lightning_sum.py")
	c := clustertest.New(t, clustertest.Options{})
	r := c.Run(t, clustertest.Login, `
		job=$(sbatch --parsable --requeue -N2 --ntasks-per-node=1 --output=job.out \
			--wrap 'srun rankshim -- `+trainer+` --pause')
		trap 'cat job.out' EXIT
		queued() { [[ $(squeue --noheader --jobs=$job) ]]; }
		until [[ $(grep -sc paused job.out) == 2 ]]; do queued || exit 1; sleep 0.2; done
		scancel --signal=USR1 $job
		until scontrol show job $job | grep -q Restarts=1; do queued || exit 2; sleep 0.2; done
		ls hpc_ckpt_1.ckpt`)
	if r.Status != 0 {
		t.Errorf("want a checkpoint and a requeued job, got %s", r)
	}
}

func TestJAXUnderFanOut(t *testing.T) {
	trainer := frameworkScript(t, clustertest.JAX, "jax_sum.py")
	c := clustertest.New(t, clustertest.Options{})
	r := c.Run(t, clustertest.Login, "srun -N2 --ntasks-per-node=1 rankshim --framework=jax --nproc-per-node=2 -- "+trainer)
	wantRankSum(t, r, "node1", "node1", "node2", "node2")
}

func TestDDPResumesAfterAKill(t *testing.T) {
	trainer := pythonCommand(t, clustertest.Torch, "scripts/examples/ddp.py")
	c := clustertest.New(t, clustertest.Options{})
	job := c.Background(t, clustertest.Login, "srun -N2 rankshim --max-restarts=1 -- "+trainer+" --checkpoint=model.pt --steps=500")
	clustertest.Await(t, "the first checkpoint", func() bool {
		_, err := os.Stat(filepath.Join(c.Dir, "model.pt"))
		return err == nil || job.Output().Status >= 0
	})
	killTrainer(t, c, "node2", "^RANK=1$")
	r := job.Wait(t)
	wantOnce(t, r, 0, "rank 1 on node2 was killed by SIGKILL")
	wantMatch(t, r.Stderr, "resuming at step [1-9]")
	wantMatch(t, r.Stdout, "rank=1 world_size=2 ")
}

func TestTensorFlowParameterServers(t *testing.T) {
	launch := "srun -N2 --ntasks-per-node=1 rankshim --framework=tensorflow --servers=2 --grace=1 -- " +
		frameworkScript(t, clustertest.TensorFlow, "tensorflow_ps.py")
	c := clustertest.New(t, clustertest.Options{})
	wantNoTrainers := func(t *testing.T) {
		t.Helper()
		for _, p := range append(c.Processes("node1"), c.Processes("node2")...) {
			if strings.Contains(p.Command, "tensorflow_ps.py") {
				t.Errorf("still running: %v", p)
			}
		}
	}
	t.Run("ends with the chief", func(t *testing.T) {
		r := c.Run(t, clustertest.Login, launch+" --steps=5")
		if r.Status != 0 || !strings.Contains(r.Stdout, "ps0=5\nps1=5\n") {
			t.Errorf("want 5 updates on each server, got %s", r)
		}
		wantNoTrainers(t)
	})
	t.Run("a killed server fails the job", func(t *testing.T) {
		job := c.Background(t, clustertest.Login, launch+" --steps=1000000000")
		job.AwaitOutput(t, "training\n")
		killTrainer(t, c, "node2", `^TF_CONFIG=.*"type": ?"ps"`)
		const verdict = "rankshim: server 1 on node2 was killed by SIGKILL"
		if r := job.Wait(t); r.Status != 137 || strings.Count(r.Stderr, verdict) != 1 {
			t.Errorf("want status 137 and %q once, got %s", verdict, r)
		}
		wantNoTrainers(t)
	})
}
