package test

// A job that cannot start ends soon, says why once, and starts no trainer.

import (
	"regexp"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

// srun4 runs rankshim on two nodes by two tasks, each after a line of shell.
func srun4(before, args string) string {
	return "srun -N2 --ntasks-per-node=2 bash -c " + quote("R=$SLURM_PROCID; "+before+"\nexec rankshim "+args+" echo started")
}

func TestJobCannotStart(t *testing.T) {
	c := newCluster(t, options{})
	for _, tc := range []struct {
		name, script string
		status       int
		message      string
	}{
		{"a node is absent", srun4("[ $R -gt 1 ] && exit", "--timeout 2"), 125,
			"^rankshim: timed out after 2s: 2 of 4 ranks arrived; missing ranks 2-3, expected on node2$"},
		{"rank 0 is absent", srun4("[ $R = 0 ] && exit", "--timeout 2"), 125, "3 of 4 ranks arrived; missing rank 0, expected on node1$"},
		{"the rendezvous's node is absent", srun4("[ $R -lt 2 ] && exit", "--timeout 1"), 125,
			`timed out after 1s: rank 2 on node2 finds no rendezvous at node1:\d+ \(connection refused\)`},
		{"one rank twice", srun4("[ $R = 3 ] && export SLURM_PROCID=0 SLURM_GTIDS=0,2", ""), 125,
			"two processes claim rank 0, on (node1 and on node2|node2 and on node1)"},
		{"two world sizes", srun4("[ $R = 3 ] && export SLURM_STEP_NUM_TASKS=5", ""), 125,
			"rank 3 on node2 says the world size is 5, but rank . on node1 says 4"},
		{"one command is missing", srun4("[ $R = 2 ] && set -- absent", `"$@"`), 127, `^rankshim: rank 2 on node2: command "absent" not found`},
		{"one setting is bad", srun4("[ $R = 3 ] && export RANKSHIM_TIMEOUT=soon", ""), 125, `rank 3 on node2: RANKSHIM_TIMEOUT="soon" is not`},
		{"all have the same typo", srun4("", "--timout=5"), 125, "unknown flag --timout; did you mean --timeout"},
		{"latecomers hear it too", srun4("[ $R = 0 ] && set -- absent || sleep 2", `"$@"`), 127, "rank 0 on node1: command"},
		{"one dies while waiting", srun4("[ $R = 2 ] && { sleep 1; kill -KILL $$; } & [ $R = 3 ] && sleep 2", ""), 137,
			"rank 2 on node2 died while waiting"},
		{"the host of one node dies", `srun -N1 -n4 bash -c 'case $SLURM_PROCID in 0) { sleep 3; kill -KILL $$; } & ;; 3) exit ;; *) sleep 1 ;; esac
			exec rankshim echo started'`, 137, "the rendezvous server, rank 0 on node1, died"},
		{"--nnodes is wrong", srun4("", "--nnodes=2"), 125, "--nnodes and --node-rank disagree with the launcher"},
		{"flags differ", srun4("[ $R = 3 ] && set -- --supervise", `"$@"`), 125, "rank 3 on node2 and rank . on node1 differ"},
		{"MASTER_ADDR is another node", srun4("", "--master-addr node2"), 125,
			`no master address leads to rank 0 on node1: node\[1-2\] cannot reach node2:\d+ \(connection refused\); MASTER_ADDR must`},
		{"MASTER_ADDR is loopback", srun4("", "--MASTER_ADDR=127.0.0.1"), 125, "MASTER_ADDR=127.0.0.1 is loopback, but the job has 2 nodes"},
		{"MASTER_ADDR is each node's own", srun4("export MASTER_ADDR=$(hostname)", ""), 125, "rank 2 on node2 has MASTER_ADDR=node2, but rank 0"},
		{"MASTER_PORT is random", srun4("export MASTER_PORT=2950$R", ""), 125, "rank 1 on node1 has MASTER_PORT=29501, but rank 0"},
		{"MASTER_PORT is slurmd's", srun4("", "--master-port 6818"), 125, "rank 0 on node1: master port 6818 is taken by another program"},
	} {
		t.Run(tc.name, func(t *testing.T) { wantRefusal(t, c.Run(t, login, tc.script), tc.status, tc.message) })
	}
	t.Run("the user's master is kept", func(t *testing.T) {
		r := c.Run(t, login, "MASTER_PORT=29777 srun -N2 -n2 rankshim --master-addr "+c.Addr("node1")+" "+sum(t))
		wantSum(t, r, c.Addr("node1"), "node1", "node2")
		wantMatch(t, r.Stdout, ":29777 ")
	})
	t.Run("a wrong secret", func(t *testing.T) {
		r := c.Run(t, login, srun4("export RANKSHIM_SECRET=hunter$((R / 3))", "--timeout 3 --verbose"))
		wantMatch(t, r.Stderr, "missing rank 3, expected on node2; 1 connection had the wrong RANKSHIM_SECRET")
		wantMatch(t, r.Stderr, "refused rank 3: it has another RANKSHIM_SECRET")
		if r.Status != 125 || r.Stdout != "" || strings.Contains(r.Stderr, "hunter") {
			t.Errorf("want a refusal that keeps the secret, got %s", r)
		}
	})
	t.Run("too few open files", func(t *testing.T) {
		r := c.Run(t, login, srun4("ulimit -n 60", ""))
		wantRefusal(t, r, 125, `needs 68 open files, but its server's limit \(ulimit -Hn\) is 60`)
	})
}

func TestFirewall(t *testing.T) {
	c := newCluster(t, options{Nodes: 3})
	firewall(t, c, "node1", "ip saddr "+c.Addr("node3")+" tcp dport 20000-29999 drop")
	wantRefusal(t, c.Run(t, login, "srun -N3 -n3 rankshim echo started"), 125,
		`no master address leads to rank 0 on node1: node3 cannot reach node1:\d+ \(no answer, as if a firewall drops it\), node3 cannot reach 10\.`)
}

func TestWithoutALauncherEveryNodeIsTold(t *testing.T) {
	c := newCluster(t, options{NoSlurm: true})
	told := func(r result, pattern string) {
		t.Helper()
		if wantMatch(t, strings.Join(messages(r), "\n")+"\n", "^(rankshim: .*"+pattern+".*\n){2}$"); r.Status != 125 || r.Stdout != "" {
			t.Errorf("want a refusal, got %s", r)
		}
	}
	const job = "WORLD_SIZE=3 MASTER_ADDR=node1 MASTER_PORT=29500 rankshim echo started"
	told(c.Run(t, login, byHand(c, "RANK=$((R / 2 + R % 2)) "+job, "node1", "node1", "node2")), "two processes claim rank 1, on node. and on node.")

	// Where two rank 0s share a directory, the one whose file is replaced finds out.
	r := c.Run(t, login, byHand(c, "sleep 0.$((R * 5)); RANK=0 WORLD_SIZE=2 rankshim --rendezvous-dir=meet --timeout=3 echo started", "node1", "node2"))
	wantMatch(t, r.Stderr, "rank 0 on node1: another process, on node2, claims rank 0 too")

	squatter := c.Background(t, "node1",
		`exec perl -MIO::Socket::INET -e '$|=1; $s = IO::Socket::INET->new(LocalPort => 29500, Listen => 9, ReuseAddr => 1) or die; print "bound\n"; sleep'`)
	squatter.AwaitOutput(t, "bound")
	told(c.Run(t, login, byHand(c, "RANK=$R "+job, "node1", "node2", "node2")), "rank 0 on node1: master port 29500 is taken")
}

func TestProgressAndSignalsDuringTheWait(t *testing.T) {
	c := newCluster(t, options{})
	waiting := func(name string) *clustertest.Job {
		return c.Background(t, login, "srun -J "+name+" -N2 -n3 bash -c '[ $SLURM_PROCID = 2 ] || exec rankshim echo started'")
	}
	jobs := map[string]*clustertest.Job{"TERM": waiting("TERM"), "INT": waiting("INT"), "USR1": waiting("USR1"), "USR2": waiting("USR2")}
	mpi := c.Background(t, login, c.Mpirun(t, clustertest.OpenMPI5, "node1:1", "node2:1")+
		" -n 2 bash -c '[ $PMIX_RANK = 0 ] && exec sleep 100; exec rankshim --timeout 11 echo started'")
	hydra := c.Background(t, login, c.Mpirun(t, clustertest.MPICH5, "node1:1", "node2:1")+
		" -n 2 bash -c '[ $PMI_RANK = 0 ] || exec rankshim --timeout 1 echo started'")
	for signal, status := range map[string]int{"TERM": 143, "INT": 130, "USR1": 138, "USR2": 140} {
		jobs[signal].AwaitOutput(t, "rankshim: still waiting after 10s: 2 of 3 ranks arrived; missing rank 2, expected on node2\n")
		must(t, c, login, "scancel --signal="+signal+" --name="+signal)
		r := jobs[signal].Wait(t)
		if r.Status != status || r.Stdout != "" || strings.HasPrefix(signal, "USR") && strings.Count(r.Stderr, "got SIG"+signal+", a pre-emption warning") != 1 {
			t.Errorf("%s: want status %d, got %s", signal, status, r)
		}
	}
	wantMatch(t, mpi.Wait(t).Stderr, "still waiting after 10s: rank 0 has not published.*\n.*timed out after 11s")
	wantMatch(t, hydra.Wait(t).Stderr, "timed out after 1s: not every rank has reached the PMI barrier")
}

func TestRandomStartOrder(t *testing.T) {
	c := newCluster(t, options{Nodes: 1, NoSlurm: true, NoRace: true})
	out := must(t, c, "node1", `orders=("0 1 2" "0 2 1" "1 0 2" "1 2 0" "2 0 1" "2 1 0")
	RANDOM=1; for launch in $(seq 500); do
		order=${orders[RANDOM % 6]} # not in a subshell, which seeds itself afresh
		for rank in $order; do
			RANK=$rank WORLD_SIZE=3 MASTER_ADDR=node1 MASTER_PORT=29500 rankshim echo ok $launch &
		done; wait
	done 2>&1`)
	if !regexp.MustCompile(`^(ok \d+\n)*$`).MatchString(out) || len(lines(out)) != 1500 {
		t.Error(out)
	}
}
