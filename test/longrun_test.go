package test

// --before, --end-with, --stdin-rank, the record, and lost nodes under plain srun.

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

// killNode kills everything on a node at once, Slurm's daemons included.
func killNode(t testing.TB, c *cluster, node string) {
	must(t, c, login, c.KillNodeScript(node))
}

// cutNode drops all that a node sends and is sent.
func cutNode(t testing.TB, c *cluster, node string) (heal func()) {
	heal = firewall(t, c, node, "iifname eth0 drop")
	must(t, c, node, "nft 'add chain inet test out { type filter hook output priority 0; }; add rule inet test out oifname eth0 drop'")
	return heal
}

func TestBefore(t *testing.T) {
	c := newCluster(t, options{})
	const srun = "srun -N2 --ntasks-per-node=2 rankshim "
	for _, flags := range []string{"", "--supervise", "--max-restarts=1"} {
		r := c.Run(t, login, "rm -f ran; "+srun+flags+` --before='sh -c "sleep 0.$NODE_RANK; echo $RANKSHIM_NODE_NAME $0 >>ran; echo noise" *' \
			sh -c 'echo $(sort ran); [ $TORCHELASTIC_RESTART_COUNT = $TORCHELASTIC_MAX_RESTARTS ]' 2>/dev/null | sort -u`)
		if want := "node1 ran node2 ran\n"; strings.ReplaceAll(r.Stdout, "*", "ran") != want {
			t.Errorf("with %q: want %q, got %s", flags, want, r)
		}
	}
	const sick = `--before='sh -c "[ $NODE_RANK = 1 ] || exec sleep 1000; echo GPU 3 has fallen off; exit 9"' `
	for _, flags := range []string{"", "--supervise", "--check"} {
		r := c.Run(t, login, srun+sick+flags+" echo started")
		wantRefusal(t, r, 125, "^rankshim: --before on node2 exited with status 9$")
		wantMatch(t, r.Stderr, "the end of its output:\n    GPU 3 has fallen off\n")
	}
	wantMatch(t, must(t, c, login, srun+"--check --before='touch checked' && ls checked"), `(?s)^NODES.*\nchecked\n$`)
	wantRefusal(t, c.Run(t, login, srun+"--before=absent echo started"), 127, `--before: command "absent" not found`)
	wantMessages(t, c.Run(t, login, srun+`--timeout=12 --before='sh -c "sleep ${NODE_RANK}000"' echo started`), 125,
		`still waiting after 10s: --before \(sh -c .*\) is running on node2$`, "--before on node2 timed out after 12s")

	job := c.Background(t, "node1", `exec rankshim --before='sh -c "sleep 1000 & touch waiting; wait"' echo started`)
	must(t, c, login, "until [ -e waiting ]; do sleep 0.05; done")
	job.Signal(t, syscall.SIGTERM)
	wantRefusal(t, job.Wait(t), 143, "got SIGTERM before")
	wantNothingLeft(t, c, "node1", "node2")
}

func TestAHeadWithWorkers(t *testing.T) {
	c := newCluster(t, options{Nodes: 3})
	// Each worker serves its GPU list for ever; the head asks them all, and is done.
	must(t, c, login, `cat >serve <<-'END'
		if [ $RANK != 1 ]; then
			echo $RANKSHIM_NODE_ADDR >address$RANK
			exec perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalAddr => "$ENV{RANKSHIM_NODE_ADDR}:7000", Listen => 9, ReuseAddr => 1) or die;
				print {$s->accept} "$ENV{HOSTNAME} $ENV{CUDA_VISIBLE_DEVICES}\n" while 1'
		fi
		for rank in 0 2; do until head -n 1 </dev/tcp/$(<address$rank)/7000; do sleep 0.1; done 2>/dev/null; done
	END`)
	r := c.Run(t, login, "srun -N3 --gpus-per-node=1 rankshim --end-with=1 --grace=0.5 bash serve")
	if wantMessages(t, r, 0); r.Stdout != "node1 0\nnode3 0\n" {
		t.Errorf("got %s", r)
	}
	wantOnce(t, c.Run(t, login, `srun -N3 rankshim --end-with=0 sh -c '[ $RANK = 2 ] && exit 4; sleep 1000'`), 4, "rank 2 on node3 exited with status 4")
	wantRefusal(t, c.Run(t, login, "srun -N3 rankshim --end-with=3 echo started"), 125, "names rank 3, but the job has 3 ranks")
	wantNothingLeft(t, c, "node1", "node2", "node3")
}

func TestStdinRank(t *testing.T) {
	c := newCluster(t, options{})
	for _, launch := range []string{
		"srun -N2 rankshim --nproc-per-node=2", "srun -N2 -n4 rankshim", "rankshim --nproc-per-node=4", "salloc -Q -N2 rankshim --spare-nodes=0 --nproc-per-node=2",
		c.Mpirun(t, clustertest.OpenMPI5, "node1:2", "node2:2") + " -n 4 rankshim",
	} {
		count := 300000
		if strings.Contains(launch, "mpirun") {
			count = 300 // Open MPI 5 loses the end of a long input
		}
		for _, rank := range []int{0, 3} {
			out := must(t, c, login, fmt.Sprintf(`seq %d | %s --stdin-rank=%d sh -c 'echo $RANK $(wc -l)' | grep -v ' 0$'`, count, launch, rank))
			if want := fmt.Sprintln(rank, count); out != want {
				t.Errorf("%s: want %q, got %q", launch, want, out)
			}
		}
	}
	clustertest.Need(t, clustertest.Torch)
	job := c.Background(t, login, `mkfifo keys; srun -u -N2 rankshim --nproc-per-node=2 --stdin-rank=3 `+clustertest.Tool(clustertest.Torch, "bin/python")+
		` -c 'import os; rank = int(os.environ["RANK"]); rank == 3 and breakpoint()' <>keys`)
	job.AwaitOutput(t, "(Pdb) ")
	must(t, c, login, "echo 'p rank * 14' >keys")
	job.AwaitOutput(t, "42\n")
	must(t, c, login, "echo c >keys")
	wantMessages(t, job.Wait(t), 0)
}

func TestTheRecord(t *testing.T) {
	c := newCluster(t, options{})
	must(t, c, login, "rankshim --log-dir=logs true; sleep 1")
	r := c.Run(t, login, fanOut+`--log-dir=logs --max-restarts=1 sh -c 'cd /; touch $RANKSHIM_RUN_DIR/mine; [ $RANK$TORCHELASTIC_RESTART_COUNT != 30 ]'`)
	wantOnce(t, r, 0, "rank 3 on node2")
	const time = `\{"time":"20\d\d-[^"]+Z",`
	const tasks = `"tasks":\[\{"node":"node1","ranks":"ranks 0-1"\},\{"node":"node2","ranks":"ranks 2-3"\}\]\}\n`
	wantMatch(t, must(t, c, login, "ls logs | wc -l; ls logs/.latest/mine; cat logs/.latest/events.jsonl"), `^2\nlogs/.latest/mine\n`+
		time+`"event":"launch","format":4,"command":\[".*rankshim","--nproc-per-node=2",.*\n`+time+`"event":"attempt","runner":0,"restart":0,`+tasks+
		time+`"event":"failure","runner":0,"restart":0,"node":"node2","verdict":.*\n`+time+`"event":"attempt","runner":0,"restart":1,`+tasks+
		time+`"event":"success","runner":0,"restart":1\}\n$`)
}

// Slurm itself would need five minutes, far beyond the tests' patience.
func TestALostNodeFreesTheAllocation(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*testing.T, *cluster, *clustertest.Job){
		"killed":                  func(t *testing.T, c *cluster, _ *clustertest.Job) { killNode(t, c, "node2") },
		"cut off":                 func(t *testing.T, c *cluster, _ *clustertest.Job) { cutNode(t, c, "node2") },
		"the coordinator cut off": func(t *testing.T, c *cluster, _ *clustertest.Job) { cutNode(t, c, "node1") },
		"back after its task has ended": func(t *testing.T, c *cluster, job *clustertest.Job) {
			heal := cutNode(t, c, "node2")
			clustertest.Await(t, "its task to end", func() bool { return !slices.ContainsFunc(c.Processes("node2"), isRankshim) })
			heal()
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, options{})
			job := startWorkers(t, c, login, fanOut+"--grace=0.1 --node-timeout=3")
			lose(t, c, job)
			if r := job.Wait(t); r.Status == 0 || !strings.Contains(r.Stderr, "vanished") {
				t.Errorf("want a failure, got %s", r)
			}
		})
	}
}

func TestANodeLostInTheRendezvousFreesTheAllocation(t *testing.T) {
	c := newCluster(t, options{})
	job := c.Background(t, login, `srun -N2 sh -c '[ $SLURM_PROCID = 0 ] || { echo held; sleep 1000; }; until [ -e cut ]; do sleep 0.1; done; exec rankshim --timeout=2 true'`)
	job.AwaitOutput(t, "held")
	cutNode(t, c, "node2")
	must(t, c, login, "touch cut")
	if r := job.Wait(t); r.Status == 0 || !strings.Contains(r.Stderr, "expected on node2") || !strings.Contains(r.Stderr, "Job step aborted") {
		t.Errorf("want a cancelled step, got %s", r)
	}
}
