package test

// Hangs through rankshim itself. stall_test.go has every kind of them, without it.

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

const torchCases = "test/testdata/hangs/torch_cases.py"

func torchCase(t *testing.T, args string) string {
	return "env PYTHONDONTWRITEBYTECODE=1 " + pythonCommand(t, clustertest.Torch, torchCases) + " " + args
}

// markedLine is where the script says that a case hangs.
func markedLine(t *testing.T, name string) int {
	source, err := os.ReadFile(clustertest.Path(t, torchCases))
	if err != nil {
		t.Fatal(err)
	}
	return 1 + slices.IndexFunc(strings.Split(string(source), "\n"), regexp.MustCompile(`# at:.* `+name+`\b`).MatchString)
}

func savedVerdict(t *testing.T, c *cluster, file string) (v control.Verdict) {
	t.Helper()
	if text := must(t, c, login, "cat "+file); json.Unmarshal([]byte(text), &v) != nil || v.Failure == nil {
		t.Fatalf("no failure in %s", text)
	}
	return v
}

func wantHangAt(t *testing.T, v control.Verdict, rank, line int) {
	t.Helper()
	if v.Hang == nil || !slices.Equal(v.Hang.Suspects, []int{rank}) || v.Hang.Line != line || v.Failure.Index != rank || len(v.Hang.Groups) == 0 {
		t.Errorf("want rank %d at line %d, got %+v and %+v", rank, line, v.Failure, v.Hang)
	}
}

func TestHangsOfPyTorch(t *testing.T) {
	c := clustertest.New(t, options{Nodes: 3})
	t.Run("--hang-timeout", func(t *testing.T) {
		line := markedLine(t, "loader")
		r := c.Run(t, login, "srun -N3 rankshim --hang-timeout=5 --log-dir=hang "+torchCase(t, "loader --spin --tracker"))
		wantOnce(t, r, 124, fmt.Sprintf(`^rankshim: the job has hung for \ds: rank 1 on node2 is at torch_cases.py:%d in __getitem__, and the others wait for it$`, line))
		wantMatch(t, r.Stderr, `\n  rank 1 +torch_cases.py:\d+ __getitem__ < .*\(in its loader's process; asleep in read\)\n  ranks 0,2 +.* > backward`)
		wantHangAt(t, savedVerdict(t, c, "hang/*/verdict.json"), 1, line)
		wantMatch(t, must(t, c, login, "cd hang/*; ls *.stacks; cat rank1.*.stacks"), `(?s)^(rank\d.attempt0.stacks\n){3}.*_worker_loop`)
	})
	t.Run("a collective's own timeout", func(t *testing.T) {
		line := markedLine(t, "timeout")
		r := c.Run(t, login, "srun -N3 rankshim --log-dir=timeout "+torchCase(t, "timeout"))
		wantOnce(t, r, 1, fmt.Sprintf(`^rankshim: rank 1 on node2 is at torch_cases.py:%d in __getitem__, and the others wait for it$`, line))
		wantMatch(t, r.Stderr, `\n  first to fail: rank [02] on node. exited with status 1\n`)
		wantHangAt(t, savedVerdict(t, c, "timeout/*/verdict.json"), 1, line)
	})
	t.Run("a rank that exits 0", func(t *testing.T) {
		r := c.Run(t, login, "srun -N3 rankshim --hang-timeout=5 "+torchCase(t, "exits"))
		wantOnce(t, r, 124, "rank 1 on node2 has exited with status 0, and the others wait for it")
	})
	wantNothingLeft(t, c, "node1", "node2", "node3")
}

func TestHangsOfOtherPrograms(t *testing.T) {
	t.Parallel()
	t.Run("a restart follows", func(t *testing.T) {
		c := newCluster(t, options{})
		r := c.Run(t, login, fanOut+`--hang-timeout=5 --max-restarts=1 --grace=0.1 sh -c '[ $TORCHELASTIC_RESTART_COUNT = 1 ] && exit
			[ $RANK = 2 ] && kill -STOP $$; exec sleep 1000'`)
		wantOnce(t, r, 0, `the job has hung for \ds: rank 2 on node2 is stopped`)
		wantMatch(t, r.Stderr, `not Python(.*\n)+  restarting the job`)
	})
	t.Run("one rank computes", func(t *testing.T) {
		c := newCluster(t, options{})
		wantMessages(t, c.Run(t, login, fanOut+`--hang-timeout=5 bash -c '[ $RANK = 2 ] || exec sleep 12
			while ((SECONDS < 12)); do sleep 0.1; done' `), 0)
	})
	t.Run("a suspension", func(t *testing.T) {
		c := newCluster(t, options{})
		job := startWorkers(t, c, login, fanOut+"--hang-timeout=5")
		must(t, c, login, `job=$(squeue -h -o %i); scontrol suspend $job; sleep 12; scontrol resume $job; sleep 2; touch done`)
		wantMessages(t, job.Wait(t), 0)
	})
}
