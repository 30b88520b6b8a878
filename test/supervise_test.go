package test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
	"github.com/rankshim/rankshim/internal/testing/tier"
)

const fanOut = "srun -N2 -n2 rankshim --nproc-per-node=2 "

// startWorkers returns when four workers that report signals are up.
func startWorkers(t *testing.T, c *cluster, host, launch string) *clustertest.Job {
	t.Helper()
	job := c.Background(t, host, "rm -f done; exec "+launch+" "+clustertest.BuildC(t, "testdata/worker/worker.c"))
	for rank := range 4 {
		job.AwaitOutput(t, fmt.Sprint("up ", rank))
	}
	return job
}

// signalSupervisor signals the one rankshim on a host.
func signalSupervisor(t *testing.T, c *cluster, host, signal string) {
	t.Helper()
	processes := c.Processes(host)
	i := slices.IndexFunc(processes, isRankshim)
	if i < 0 {
		t.Fatalf("no rankshim on %s: %v", host, processes)
	}
	must(t, c, host, fmt.Sprintf("kill -%s %d", signal, processes[i].PID))
}

func isRankshim(p clustertest.Process) bool {
	program, _, _ := strings.Cut(p.Command, " ")
	return strings.HasSuffix(program, "rankshim")
}

func TestOneVerdict(t *testing.T) {
	c := newCluster(t, options{})
	wantSum(t, c.Run(t, login, fanOut+sum(t)), "node1", "node1", "node1", "node2", "node2")

	// Rank 0 has succeeded, rank 1 is deaf to TERM, and rank 2 has a daemon.
	r := c.Run(t, login, `srun -N2 -n2 --gpus-per-node=2 bash -c 'rankshim --nproc-per-node=2 --grace=0.5 --log-dir=logs "$@"; echo task $?' - bash -c '
		case $RANK in
		1) trap "" TERM; touch deaf; sleep 100 ;;
		2) setsid sleep 100 & touch daemon; sleep 100 ;;
		3) until [ -e deaf -a -e daemon ]; do sleep 0.1; done; seq 20 >&2; exit 42 ;;
		esac'`)
	wantMatch(t, r.Stdout, `^(task 42\n){2}$`)
	wantMatch(t, r.Stderr, `rankshim: rank 3 on node2 exited with status 42\n  GPU: 1\n  the end of its stderr:\n    11\n(    \d+\n){9}`+
		`  log: logs/\S+/rank3.attempt0.log\n  stopped as a result: ranks 1-2\n`)
	wantMatch(t, must(t, c, login, "cd logs/*; ls *.log *.json; cat verdict.json"), `(?s)^(rank\d.attempt0.log\n){4}verdict.json\n.*"status": 42.*"node": "node2"`)
	wantNothingLeft(t, c, "node1", "node2")

	// Rank 3 is the cause, but rank 0 is quicker to die of it.
	r = c.Run(t, login, fanOut+`bash -c 'case $RANK in
		0) echo "RuntimeError: Connection closed by peer" >&2; touch closed; exit 1 ;;
		3) until [ -e closed ]; do sleep 0.05; done; sleep 0.2; echo "ValueError: bad batch" >&2; exit 7 ;;
		esac; sleep 100'`)
	wantOnce(t, r, 7, "rank 3 on node2 exited with status 7")
	wantMatch(t, r.Stderr, "failed after it: rank 0\n")

	r = c.Run(t, login, fanOut+`--max-restarts=2 sh -c 'echo $TORCHELASTIC_RESTART_COUNT $MASTER_PORT; sleep 0.3; [ $RANK != 2 -o $TORCHELASTIC_RESTART_COUNT = 2 ]'`)
	attempts := slices.Compact(lines(r.Stdout))
	ports := map[string]bool{}
	for _, line := range attempts {
		ports[line[2:]] = true
	}
	if r.Status != 0 || len(attempts) != 3 || len(ports) != 3 || len(messages(r)) != 2 {
		t.Errorf("want three attempts on three ports, got %s", r)
	}
}

// The others die at once of the lost connection.
func TestRandomKills(t *testing.T) {
	c := newCluster(t, options{NoRace: true})
	star := clustertest.BuildC(t, "testdata/worker/star.c")
	random := tier.Random()
	script, want := "", []string(nil)
	for range tier.Pick(40, 200) {
		victim := random.IntN(4)
		script += fmt.Sprintf("rankshim --nproc-per-node=2 %s %d; [ $? = 137 ] || echo wrong status\n", star, victim)
		want = append(want, fmt.Sprintf("rankshim: rank %d on node%d was killed by SIGKILL", victim, victim/2+1))
	}
	r := c.Run(t, login, "srun -N2 -n2 bash -c "+quote(script))
	if r.Stdout != "" || !slices.Equal(messages(r), want) {
		t.Errorf("want %q, got %s", want, r)
	}
	wantNothingLeft(t, c, "node1", "node2")
}

func TestEachSignalArrivesOnce(t *testing.T) {
	t.Parallel()
	signals := map[string]int{"HUP": 1, "INT": 2, "QUIT": 3, "USR1": 10, "USR2": 12, "TERM": 15}
	for name, send := range map[string]func(*testing.T, *cluster, string){
		"to the whole step": func(t *testing.T, c *cluster, signal string) { must(t, c, login, "scancel --me --signal="+signal) },
		"to the supervisors": func(t *testing.T, c *cluster, signal string) {
			signalSupervisor(t, c, "node1", signal)
			signalSupervisor(t, c, "node2", signal)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, options{})
			job := startWorkers(t, c, login, fanOut+"--grace=0.1")
			want := []string{"up 0", "up 1", "up 2", "up 3"}
			for signal, number := range signals {
				send(t, c, signal)
				for rank := range 4 {
					want = append(want, fmt.Sprintf("rank %d got %d", rank, number))
					job.AwaitOutput(t, want[len(want)-1]+"\n")
				}
			}
			must(t, c, login, "sleep 1; touch done") // far past the grace, which must not be running
			if r := job.Wait(t); r.Status != 0 || !slices.Equal(lines(r.Stdout), slices.Sorted(slices.Values(want))) {
				t.Errorf("want each signal once, got %s", r)
			}
		})
	}
}

func TestOutsideSignals(t *testing.T) {
	c := newCluster(t, options{})
	// Rank 3 takes its time over a checkpoint, while the others die at once.
	const saver = `--grace=0.1 --max-restarts=5 bash -c '[ $RANK = 3 ] && trap "sleep 1.5; echo saved; exit" TERM; echo up $RANK; while :; do sleep 0.05 & wait; done'`
	for _, send := range []func(){
		func() { must(t, c, login, "scancel --me --signal=TERM") },
		func() { signalSupervisor(t, c, "node1", "TERM") },
	} {
		job := startWorkers(t, c, login, fanOut+saver)
		send()
		r := job.Wait(t)
		wantMessages(t, r, 143, "after SIGTERM, ranks 0-2 ended; waiting with no time limit for rank 3", "was killed by SIGTERM")
		wantMatch(t, r.Stdout, `^(up \d\n){4}saved\n$`)
		wantMatch(t, r.Stderr, "signal from outside: SIGTERM")
	}

	job := startWorkers(t, c, "node1", "rankshim --nproc-per-node=4")
	job.Signal(t, syscall.SIGINT)
	job.AwaitOutput(t, "rank 3 got 2")
	job.Signal(t, syscall.SIGINT)
	wantOnce(t, job.Wait(t), 130, "second interrupt")
	wantNothingLeft(t, c, "node1", "node2")
}

func TestKilledSupervisor(t *testing.T) {
	c := newCluster(t, options{})
	for host, message := range map[string]string{
		"node2": "^rankshim: ranks 2-3 on node2 vanished: its connection closed$",
		"node1": "^rankshim: ranks 0-1 on node1 vanished: its connection closed$",
	} {
		// Each worker is a shell with a child, and no launcher cleans up after us.
		job := c.Background(t, login, byHand(c, `rankshim --nnodes=2 --node-rank=$R --master-addr=node1 --nproc-per-node=2 --max-restarts=1 \
			sh -c 'sleep 1000 & echo up $RANK; wait'`, "node1", "node2"))
		for rank := range 4 {
			job.AwaitOutput(t, fmt.Sprint("up ", rank))
		}
		signalSupervisor(t, c, host, "KILL")
		if r := job.Wait(t); len(messages(r)) != 1 {
			t.Errorf("want one message, got %s", r)
		} else {
			wantMatch(t, messages(r)[0], message)
		}
		wantNothingLeft(t, c, "node1", "node2")
	}
}

// Each verdict must stand although the silent node comes back.
func TestSilentNodes(t *testing.T) {
	t.Parallel()
	const job = "srun -N3 -n3 rankshim --nproc-per-node=2 --grace=0.1 --node-timeout=4 --log-dir=logs"
	vanished := func(rank int, node string) string {
		return fmt.Sprintf(`"name": "rank %d",\s+"role": "worker",\s+"index": %[1]d,\s+"node": "%s",\s+"how": .*\s+"status": 125,\s+"vanished": true\s+\}`, rank, node)
	}
	freeze := func(t *testing.T, c *cluster, node string) func() {
		signalSupervisor(t, c, node, "STOP")
		return func() { signalSupervisor(t, c, node, "CONT") }
	}
	cut := func(t *testing.T, c *cluster, node string) func() {
		return firewall(t, c, node, "iifname eth0 ip saddr != "+c.Addr(login)+" drop")
	}
	for _, tc := range []struct {
		name, node  string
		silence     func(*testing.T, *cluster, string) func()
		want, saved string
	}{
		{"a node is frozen", "node2", freeze, "ranks 2-3 on node2 vanished: no word from it", vanished(2, "node2")},
		{"the coordinator is frozen", "node1", freeze, "ranks 0-1 on node1 vanished: no word from it", vanished(0, "node1")},
		{"a node is cut off", "node2", cut, "ranks 2-3 on node2 vanished: no word from it", vanished(2, "node2")},
		{"the coordinator is cut off", "node1", cut, `the job lost contact between node1 and all other nodes \(node\[2-3\]\)`, `"name": "the job"`},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := newCluster(t, options{Nodes: 3})
			job := startWorkers(t, c, login, job)
			restore := tc.silence(t, c, tc.node)
			job.AwaitOutput(t, " for 4s")
			restore()
			r := job.Wait(t)
			if r.Status == 137 { // the step is cancelled, which kills a task that has yet to exit
				r.Status = 125
			}
			wantOnce(t, r, 125, "^rankshim: "+tc.want+" for 4s$")
			wantMatch(t, must(t, c, login, "cat logs/*/verdict.json"), `^\{\s+"status": 125,\s+"failure": \{\s+`+tc.saved)
			wantNothingLeft(t, c, "node1", "node2", "node3")
		})
	}
}

// The workers' own network, such as InfiniBand, is their shared folder here.
func TestAJobThatMovesOutlastsAPauseOfOurNetwork(t *testing.T) {
	c := newCluster(t, options{NoSlurm: true})
	const trainer = `bash -c 'echo up; until [ -e done ]; do head -c 1000000 /dev/zero >file.$RANK; sleep 0.2; done'`
	job := c.Background(t, login, byHand(c, "rankshim --supervise --nnodes=2 --node-rank=$R --master-addr=node1 "+trainer, "node1", "node2"))
	job.AwaitOutput(t, "up\nup\n")
	restore := firewall(t, c, "node2", "iifname eth0 drop")
	clustertest.Await(t, "both sides to notice", func() bool { return len(messages(job.Output())) == 2 })
	restore()
	job.AwaitOutput(t, "answers again")
	must(t, c, login, "sleep 2; touch done")
	wantMessages(t, job.Wait(t), 0, "warning: no word from node", "warning: no word from node", "answers again", "answers again")
}

func TestADeadTempDirHoldsNothingUp(t *testing.T) {
	c := newCluster(t, options{Nodes: 1, NoSlurm: true})
	r := c.Run(t, "node1", `mkdir dead; exec 7<>/dev/fuse
		job() { TMPDIR=$PWD/dead rankshim --supervise sh -c "echo >up.$1; until [ -e go ]; do sleep 0.05; done; exit $1" 7>&-; echo status $?; }
		job 0 & job 3 & until [[ -e up.0 && -e up.3 ]]; do sleep 0.05; done
		mount -i -t fuse -o fd=7,rootmode=40000,user_id=0,group_id=0 nobody-serves-this dead || exit
		touch go; job 4; wait; umount -cl dead`)
	if got := lines(r.Stdout); !slices.Equal(got, []string{"status 0", "status 3", "status 4"}) {
		t.Errorf("want each job's own status, got %s", r)
	}
}

func TestStallsAndSuspensionsAreSurvived(t *testing.T) {
	c := newCluster(t, options{})
	job := startWorkers(t, c, login, fanOut+"--grace=0.1 --node-timeout=8")
	signalSupervisor(t, c, "node2", "STOP")
	must(t, c, login, "sleep 3")
	signalSupervisor(t, c, "node2", "CONT")
	must(t, c, login, `job=$(squeue -h -o %i); scontrol suspend $job; sleep 15; scontrol resume $job; sleep 3; touch done`)
	wantMessages(t, job.Wait(t), 0)
}

// With separate logs every node is told, and one saves the verdict.
func TestLostCoordinatorWithoutALauncher(t *testing.T) {
	c := newCluster(t, options{Nodes: 3, NoSlurm: true})
	job := c.Background(t, login, byHand(c, `rankshim --nnodes=3 --node-rank=$R --master-addr=node3 --log-dir=logs sh -c 'echo up $RANK; exec sleep 1000'`,
		"node3", "node1", "node2"))
	for rank := range 3 {
		job.AwaitOutput(t, fmt.Sprint("up ", rank))
	}
	signalSupervisor(t, c, "node3", "KILL")
	const verdict = "rank 0 on node3 vanished"
	wantMessages(t, job.Wait(t), 125, verdict, verdict)
	wantMatch(t, must(t, c, login, "cat logs/*/verdict.json"), `"node": "node3"`)
}

// Whatever is killed and whenever, the job ends, says why, and leaves nothing.
func TestRandomKillsOfAnything(t *testing.T) {
	c := newCluster(t, options{Nodes: 3, NoSlurm: true})
	random := tier.Random()
	for range tier.Pick(8, 24) {
		node, victim := fmt.Sprint("node", 1+random.IntN(3)), []string{"$me", "$(pgrep -P $me -xf worker-guard) $(pgrep -P $me -x sh)"}[random.IntN(2)]
		signal := []string{"KILL", "KILL", "TERM"}[random.IntN(3)]
		// Each attempt fails soon, so that the kill may come in any phase of any.
		script := `sh -c 'echo $$ >$(hostname).pid; exec "$@"' - rankshim --nnodes=3 --node-rank=$R --master-addr=node1 --nproc-per-node=2 \
			--max-restarts=12 sh -c 'touch up; sleep 1000 & [ $RANK = 3 ] && exit 3; wait'`
		r := c.Run(t, login, fmt.Sprintf("rm -f up; { until [ -e up ]; do sleep 0.01; done; sleep 0.%03d; me=$(<%s.pid); kill -%s %s; } 2>/dev/null &\n%s",
			random.IntN(150), node, signal, victim, byHand(c, script, "node1", "node2", "node3")))
		last := append([]string{""}, messages(r)...)
		if r.Status == 0 || !regexp.MustCompile(`exited with status 3|`+node+` vanished|killed by SIG|got SIGTERM|SIGTERM came first`).MatchString(last[len(last)-1]) {
			t.Errorf("after %s to %s on %s: %s", signal, victim, node, r)
		}
		wantNothingLeft(t, c, "node1", "node2", "node3")
	}
}

func TestAtATerminal(t *testing.T) {
	clustertest.Need(t, clustertest.Torch)
	c := newCluster(t, options{Nodes: 1, NoSlurm: true})
	for _, flags := range []string{"--supervise", "--nproc-per-node=2", "--log-dir=logs", "--tag-output"} {
		out := must(t, c, "node1", `script -qec "stty cols 120 rows 30; rankshim `+flags+` sh -c '[ -t 1 -a -t 2 ] && stty size <&2'" /dev/null`)
		wantMatch(t, out, `^(.*30 1[02]\d\r\n){1,2}$`)
	}
	// Each key is typed only once its prompt has shown.
	job := c.Background(t, "node1", `mkfifo keys; script -qec "rankshim --supervise `+clustertest.Tool(clustertest.Torch, "bin/python")+
		` -c 'x = 6; breakpoint()'" /dev/null <>keys`)
	job.AwaitOutput(t, "(Pdb) ")
	must(t, c, "node1", "echo 'p x * 7' >keys")
	job.AwaitOutput(t, "42\r\n(Pdb) ")
	must(t, c, "node1", "echo c >keys")
	if r := job.Wait(t); r.Status != 0 {
		t.Error(r)
	}
}
