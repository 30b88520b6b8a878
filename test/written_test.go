package test

// The report and --status, for trainers as people write and install them.

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

func written(t testing.TB, args string) string {
	clustertest.Need(t, clustertest.Torch)
	return fmt.Sprint(clustertest.Tool(clustertest.Torch, "bin/python"), " -u ", clustertest.Path(t, "test/testdata/hangs/written.py"), " ", args)
}

func TestReportsOnWrittenTrainers(t *testing.T) {
	const watch = "rankshim --nproc-per-node=2 --hang-timeout=5 --grace=1 "
	for name, want := range map[string]string{
		"in_finally":    `rank 1 on node1 is at written.py:\d+ in in_finally, after an exception \(MemoryError\), and the others wait for it`,
		"at_exit":       `rank 1 on node1 is at torch/.*, after an exception \(ValueError: bad batch\)(.*\n)+  the end of its stderr:\n.*Traceback`,
		"dropped_batch": `rank 1 on node1 is at written.py:\d+ in dropped_batch(.*\n)+  the end of its stderr:\n(.*\n)+.*local object`,
		"file_lock":     `all ranks are at written.py:\d+ in file_lock.*\n.* in filelock/`,
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, options{Nodes: 1, NoSlurm: true})
			r := c.Run(t, "node1", "exec 9>held; flock 9; "+watch+written(t, name)+" 9>&-")
			wantOnce(t, r, 124, "has hung")
			wantMatch(t, r.Stderr, want)
		})
	}
	t.Run("a thread blocks the exit", func(t *testing.T) {
		r := newCluster(t, options{Nodes: 1, NoSlurm: true}).Run(t, "node1", watch+"--max-restarts=1 "+written(t, "thread"))
		wantOnce(t, r, 124, `rank 1 on node1 is at written.py:\d+ in upload`)
		wantMatch(t, r.Stderr, `blocks its exit(.*\n)+  not restarted: every rank had finished`)
	})
	t.Run("a deep stack", func(t *testing.T) {
		wantMessages(t, newCluster(t, options{Nodes: 1, NoSlurm: true}).Run(t, "node1", watch+written(t, "deep")), 0)
	})
	t.Run("an endless retry", func(t *testing.T) {
		c := newCluster(t, options{})
		job := c.Background(t, login, "exec srun -N2 rankshim --hang-timeout=5 "+written(t, "retry"))
		job.AwaitOutput(t, "rankshim: ")
		must(t, c, login, "sleep 7; touch done")
		wantOnce(t, job.Wait(t), 0, `note: .*rank 1 on node2 is at written.py:\d+ in .*, and the others wait for it`)
	})
	t.Run("a progress bar", func(t *testing.T) {
		c := newCluster(t, options{})
		for _, launch := range []string{"rankshim --supervise", "srun -N2 rankshim --supervise"} {
			r := c.Run(t, login, launch+` sh -c '[ $RANK = $((WORLD_SIZE - 1)) ] || exit 0; printf "\rstep 11/12" >&2; exit 3' 2>&1`)
			wantMatch(t, r.Stdout, `(?m)^rankshim: rank`)
		}
	})
}

func TestALightningRankSavesAlone(t *testing.T) {
	c := newCluster(t, options{Nodes: 1, NoSlurm: true})
	r := c.Run(t, "node1", "rankshim --nproc-per-node=2 --hang-timeout=10 --grace=1 "+pythonCommand(t, clustertest.Torch, "test/testdata/hangs/saves_alone.py"))
	wantOnce(t, r, 124, "has hung")
	wantMatch(t, r.Stderr, `rank 0 +saves_alone.py:\d+ on_train_epoch_end > save_checkpoint in lightning/pytorch/trainer/trainer.py:\d+ > barrier in`)
}

func TestSample(t *testing.T) {
	c := newCluster(t, options{Nodes: 3})
	for i, flags := range []string{"", "--supervise"} {
		job := c.Background(t, login, "exec srun -N3 rankshim "+flags+" "+written(t, "slow 0.1 0.5"))
		clustertest.Await(t, "every rank to begin", func() bool { return strings.Count(job.Output().Stdout, "begun") == 3 })
		command := fmt.Sprint("rankshim --status --sample=8 ", i+1)
		if flags == "" {
			if s := statusJSON(t, c, login, command+" --json"); !slices.Equal(s.Slow, []int{1}) {
				t.Errorf("got %+v", s)
			}
		} else {
			wantMatch(t, must(t, c, login, command), `\nrank 1 spends \d+% of its time at written.py:\d+ __getitem__; the others \d+%\n(.*\n)+rank 1 +\d+% +written.py`)
		}
		must(t, c, login, fmt.Sprint("scancel -s KILL ", i+1))
		job.Wait(t)
	}
}

func TestSampleOfAStarvedJobOnAHotGPU(t *testing.T) {
	c := newCluster(t, options{Nodes: 1, NoSlurm: true})
	// A process counts as having a GPU once it has loaded a library of this name.
	gpus := fmt.Sprintf("cp %[1]s/libnvidia-ml.so.1 libcuda.so.1; exec env LD_LIBRARY_PATH=%[1]s FAKE_NVML_GPUS=2 slowed.1=64 ", clustertest.NVMLDouble(t))
	job := c.Background(t, "node1", gpus+"rankshim --nproc-per-node=2 env LD_PRELOAD=./libcuda.so.1 "+written(t, "slow 0.5 0.5"))
	clustertest.Await(t, "every rank to begin", func() bool { return strings.Count(job.Output().Stdout, "begun") == 2 })
	wantMatch(t, must(t, c, "node1", "rankshim --status --sample=3"), `no rank stands out\nall ranks wait for data(.*\n)+GPU 1 on node1, of rank 1, is slowed by heat\n`)
}

func TestStatusOfTorchrunsJob(t *testing.T) {
	c := newCluster(t, options{})
	clustertest.Need(t, clustertest.Torch)
	job := c.Background(t, login, `exec srun -N2 bash -c 'exec `+clustertest.Tool(clustertest.Torch, "bin/torchrun")+
		` --nnodes=2 --node-rank=$SLURM_NODEID --master-addr=node1 --nproc-per-node=2 --no-python sh -c "echo up \$RANK; sleep 1000 & wait"'`)
	for rank := range 4 {
		job.AwaitOutput(t, fmt.Sprint("up ", rank))
	}
	s := statusJSON(t, c, login, "rankshim --status --json 1")
	if len(s.Ranks) != 4 || s.Ranks[3].Node != "node2" {
		t.Fatalf("got %+v", s)
	}
	wantMatch(t, must(t, c, login, "rankshim --status 1"), fmt.Sprintf(`4 of 4 ranks seen.*\n.*\nranks 0-3 +node\[1-2\] +%d,%d,%d,`, s.Ranks[0].PID, s.Ranks[1].PID, s.Ranks[2].PID))
}

func TestStatusWhileNoTrainerRuns(t *testing.T) {
	c := newCluster(t, options{})
	c.Background(t, login, `exec srun -N2 rankshim --before='sh -c "[ $NODE_RANK = 0 ] || { touch begun; sleep 1000; }"' true`)
	must(t, c, login, "until [ -e begun ]; do sleep 0.1; done")
	wantMatch(t, must(t, c, login, "rankshim --status 1"), `no trainer runs at the moment\n(.*\n)*  node.*2.*: running --before\n`)

	c.Background(t, "node1", `exec rankshim --max-restarts=1 --grace=1000 sh -c 'trap "" TERM; sleep 1000 & exit 1'`).AwaitOutput(t, "restarting")
	wantMatch(t, must(t, c, "node1", "rankshim --status"), `node1: ending what is left of an attempt`)
}

// BenchmarkSample takes 30 s at a time, with several samplers at once: each reads at random moments of its own.
func BenchmarkSample(b *testing.B) {
	for _, job := range []struct {
		name, delays string
		want         []int
		rounds       int
	}{{"named", "0.01 0.052", []int{1}, 2}, {"left-alone", "0.01 0.01", nil, 5}} {
		b.Run(job.name, func(b *testing.B) {
			c := clustertest.New(b, options{Nodes: 1, NoSlurm: true})
			trainer := c.Background(b, "node1", "exec rankshim --nproc-per-node=4 "+written(b, "slow "+job.delays))
			clustertest.Await(b, "every rank to begin", func() bool { return strings.Count(trainer.Output().Stdout, "begun") == 4 })
			right := 0
			for range job.rounds {
				must(b, c, "node1", "for i in {0..19}; do rankshim --status --sample=30 --json >sample$i & done; wait")
				for i := range 20 {
					if s := statusJSON(b, c, "node1", fmt.Sprint("cat sample", i)); slices.Equal(s.Slow, job.want) && len(s.Ranks) == 4 {
						right++
					}
				}
			}
			b.ReportMetric(float64(right*5/job.rounds), "%")
		})
	}
}
