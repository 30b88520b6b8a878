package test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

const asStranger = "setpriv --reuid=54321 --regid=54321 --clear-groups "

type statusReport struct {
	Suspects []int
	Slow     []int `json:"slow_ranks"`
	Ranks    []struct {
		Rank, PID, Line             int
		Node, State, File, Function string
	}
	Silent []string `json:"unanswered_nodes"`
}

func statusJSON(t testing.TB, c *cluster, host, command string) (s statusReport) {
	t.Helper()
	if out := must(t, c, host, command); json.Unmarshal([]byte(out), &s) != nil {
		t.Fatalf("not JSON: %s", out)
	}
	return s
}

func TestStatusOfAHungJob(t *testing.T) {
	for name, flags := range map[string]string{"exec'd": "", "supervised": "--supervise --grace=0.1"} {
		t.Run(name, func(t *testing.T) {
			c := clustertest.New(t, options{Nodes: 3})
			// Every CPU is taken, so the look must overlap.
			job := c.Background(t, login, "exec srun -N3 -c8 rankshim "+flags+" "+torchCase(t, "read"))
			clustertest.Await(t, "every rank to begin", func() bool { return strings.Count(job.Output().Stdout+job.Output().Stderr, "begun") == 3 })
			line := markedLine(t, "read")

			s := statusJSON(t, c, login, "rankshim --status 1 --json")
			if !slices.Equal(s.Suspects, []int{1}) || len(s.Ranks) != 3 {
				t.Fatalf("got %+v", s)
			}
			if r := s.Ranks[1]; r.Rank != 1 || r.Node != "node2" || r.State != "S" || r.Line != line || r.Function != "read" ||
				must(t, c, login, fmt.Sprintf("grep -zc ^RANK=1 /proc/%d/environ", r.PID)) != "1\n" {
				t.Errorf("got %+v", r)
			}
			wantMatch(t, must(t, c, login, "rankshim --status --verbose 1"), fmt.Sprintf(
				`^job \S+-1.0-\S+: 3 of 3 ranks seen; rank 1 on node2 is at torch_cases.py:%d in read, and the others wait for it\nRANKS .*\n`+
					`rank 1 +node2 +\d+ +S +\d+ +- +\d+ +not for \d+s +torch_cases.py:%[1]d read .*\nranks 0,2 +node\[1,3\] .* > all_reduce.*\n\n`+
					`rank 1, as in rank 1 on node2:\nprocess \d+`, line))
			if job.Output().Status >= 0 || len(messages(job.Output())) > 0 {
				t.Errorf("looking changed the job: %s", job.Output())
			}
		})
	}
}

func TestStatusWithANodeThatDoesNotAnswer(t *testing.T) { statusWithASilentNode(t, options{Nodes: 3}) }

func TestStatusOnSlurm2411(t *testing.T) {
	statusWithASilentNode(t, options{Nodes: 3, Slurm: clustertest.Slurm2411})
}

func statusWithASilentNode(t *testing.T, o options) {
	c := newCluster(t, o)
	job := c.Background(t, login, `exec srun -N3 --ntasks-per-node=2 rankshim sh -c 'echo up $RANK; sleep 1000 & wait'`)
	for rank := range 6 {
		job.AwaitOutput(t, fmt.Sprint("up ", rank))
	}
	wantMatch(t, must(t, c, login, "rankshim --status 1"), `6 of 6 ranks seen; no rank can be singled out\n.*\nranks 0-5 +node\[1-3\] .*not Python`)
	restore := firewall(t, c, "node1", "iifname eth0 drop")
	if s := statusJSON(t, c, login, "rankshim --json --status 1"); len(s.Ranks) != 4 || !slices.Equal(s.Silent, []string{"node1"}) {
		t.Errorf("got %+v", s)
	}
	restore()
	wantOnce(t, c.Run(t, login, "rankshim --status 99"), 125, `no job "99" is running here`)
	wantOnce(t, c.Run(t, login, asStranger+"rankshim --status 1"), 125, "another user's|Slurm has none")
}

func TestStatusOnOneHost(t *testing.T) {
	c := newCluster(t, options{NoSlurm: true})
	wantOnce(t, c.Run(t, "node1", "rankshim --status"), 125, "no job of yours is running on this host")

	// The workers hide their variables, so only their supervisor can tell of them.
	job := c.Background(t, "node1", `exec rankshim --nproc-per-node=2 sh -c 'echo up $RANKSHIM_RUN_ID; exec env -i sleep 1000'`)
	other := c.Background(t, "node1", `exec `+asStranger+`rankshim sh -c 'echo up; while :; do sleep 0.05; done'`)
	other.AwaitOutput(t, "up")
	clustertest.Await(t, "both workers", func() bool { return len(lines(job.Output().Stdout)) == 2 })
	runID := strings.Fields(job.Output().Stdout)[1]
	if ids := slices.Compact(lines(job.Output().Stdout)); len(ids) != 1 {
		t.Errorf("the ranks have several run ids: %q", ids)
	}
	if s := statusJSON(t, c, "node1", "rankshim --status --json"); len(s.Ranks) != 3 {
		t.Errorf("root must see both jobs, got %+v", s)
	}
	wantMatch(t, must(t, c, "node1", "rankshim --status "+runID), `^job `+runID+`: 2 of 2 ranks seen.*\n.*\nranks 0-1 .*\n$`)
	wantMatch(t, must(t, c, "node1", asStranger+"rankshim --status"), `^job \S+: 1 of 1 ranks seen; it is moving\n.*\nrank 0 .* yes .*\n$`)

	const connect = `perl -MIO::Socket::UNIX -e '$n = $ARGV[0]; $n =~ s/^@/\0/; $SIG{PIPE} = "IGNORE";
		$s = IO::Socket::UNIX->new(Peer => $n); print $s "{}\n"; print $s->getlines' $(grep -o @rankshim/status.* /proc/net/unix | head -n 1)`
	if own, foreign := must(t, c, "node1", connect), must(t, c, "node1", asStranger+connect); !strings.Contains(own, runID) || foreign != "" {
		t.Errorf("the owner got %q, and another user %q", own, foreign)
	}
}

func TestStatusUnderMpirun(t *testing.T) {
	c := newCluster(t, options{NoSlurm: true})
	mpirun := c.Mpirun(t, clustertest.OpenMPI5, "node1:2", "node2:2") + " -n 4 rankshim "
	job := c.Background(t, login, "exec "+mpirun+`--supervise sh -c 'echo up $RANK; exec env -i sleep 1000'`)
	for rank := range 4 {
		job.AwaitOutput(t, fmt.Sprint("up ", rank))
	}
	out := must(t, c, login, mpirun+"--status")
	for _, row := range []string{`(?m)^ranks 0-1 +node1 `, `(?m)^ranks 2-3 +node2 `, `^(job .* 2 of 4 ranks seen.*\n.*\n.*\n){2}$`} {
		wantMatch(t, out, row)
	}
}

func TestRunIDIsOneNameForTheLaunch(t *testing.T) {
	c := newCluster(t, options{})
	const show = ` sh -c 'echo $RANKSHIM_RUN_ID; sleep 0.2; [ $TORCHELASTIC_RESTART_COUNT = $TORCHELASTIC_MAX_RESTARTS ]'`
	var all []string
	for _, launch := range []string{
		"srun -N2 -n4 rankshim", "srun -N2 -n4 rankshim", fanOut + "--max-restarts=1", "srun -N2 rankshim rankshim", "srun -N2 rankshim --framework=tensorflow",
		c.Mpirun(t, clustertest.MPICH5, "node1:1", "node2:1") + " rankshim",
		clustertest.Tool(clustertest.Torch, "bin/torchrun") + " --standalone --nproc-per-node=2 --no-python rankshim",
	} {
		ids := slices.Compact(lines(must(t, c, login, launch+show)))
		if len(ids) != 1 || slices.Contains(all, ids[0]) {
			t.Fatalf("%s: got %q, after %q", launch, ids, all)
		}
		wantMatch(t, ids[0], `^[\w.-]+$`)
		all = append(all, ids[0])
	}
}
