package test

// Signals from outside: no checkpoint is lost, and no job hangs for one.

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
)

// trapping makes a bash worker: setup runs first, and each in every turn of its loop.
func trapping(setup, each string) string {
	return "bash -c " + quote(setup+"\necho up $RANK; while :; do "+each+"\nsleep 0.05 & wait; done 2>/dev/null")
}

func TestCheckpointAfterAWarning(t *testing.T) {
	t.Parallel()
	saver := trapping(`[ $RANK = 0 ] && trap 'sleep 6; echo saved; exit 99' USR1 || trap 'exit 99' USR1`, "")
	for name, send := range map[string]func(*testing.T, *cluster){
		"from Slurm": func(t *testing.T, c *cluster) { must(t, c, login, "scancel --me --signal=USR1") },
		"to the supervisors": func(t *testing.T, c *cluster) {
			must(t, c, login, "pkill -USR1 -x rankshim") // the cluster has process ids of its own
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEachSlurm(t, options{}, func(t *testing.T, c *cluster) {
				job := startWorkers(t, c, login, fanOut+"--grace=1 --max-restarts=1 "+saver)
				send(t, c)
				r := job.Wait(t)
				wantMessages(t, r, 99, "after SIGUSR1, ranks 1-3 ended; waiting with no time limit for rank 0", "exited with status 99")
				wantMatch(t, r.Stdout, `^(up \d\n){4}saved\n$`)
			})
		})
	}
}

// The wrapper script dies of the signal at once, and the trainer below it saves.
func TestCheckpointBelowAWrapper(t *testing.T) {
	c := newCluster(t, options{Nodes: 1, NoSlurm: true})
	job := c.Background(t, "node1", "exec rankshim --supervise --grace=0.1 sh -c "+quote(trapping(`trap 'sleep 3; echo saved; exit' TERM`, "")+"; true"))
	job.AwaitOutput(t, "up 0")
	job.Signal(t, syscall.SIGTERM)
	r := job.Wait(t)
	wantMessages(t, r, 143, "was killed by SIGTERM", "a process below it handles that signal; waiting")
	wantMatch(t, r.Stdout, "saved")
}

func TestSurvivedSignalsAreForgotten(t *testing.T) {
	t.Parallel()
	for _, signal := range []string{"QUIT", "HUP", "USR1", "USR2"} {
		t.Run(signal, func(t *testing.T) {
			onEachSlurm(t, options{}, func(t *testing.T, c *cluster) {
				job := startWorkers(t, c, login, fanOut+"--grace=0.1 --max-restarts=1 "+
					trapping("trap 'echo got' "+signal, `[ -e fail -a $RANK = 1 ] && exit 3`))
				must(t, c, login, "scancel --me --signal="+signal)
				job.AwaitOutput(t, "got\ngot\ngot\ngot\n")
				must(t, c, login, "sleep 3; touch fail")
				r := job.Wait(t)
				wantMessages(t, r, 3, "rank 1 on node1 exited with status 3", "rank 1 on node1 exited with status 3")
				wantMatch(t, r.Stderr, "stopped as a result: ranks 0,2-3\n  restarting the job")
			})
		})
	}
}

func TestSignalsEndWhatIsLeft(t *testing.T) {
	c := newCluster(t, options{Nodes: 1, NoSlurm: true})
	t.Run("a helper that ignores Ctrl-C", func(t *testing.T) {
		job := c.Background(t, "node1", `exec rankshim --supervise -- bash -c 'sleep 1000 & sh -c "echo up; exec sleep 1000"; true'`)
		job.AwaitOutput(t, "up")
		job.Signal(t, syscall.SIGINT)
		wantOnce(t, job.Wait(t), 130, "was killed by SIGINT")
		wantNothingLeft(t, c, "node1")
	})
	t.Run("TERM in the grace period", func(t *testing.T) {
		job := c.Background(t, "node1", "exec rankshim --nproc-per-node=2 --grace=3 "+
			trapping(`trap 'echo deaf' TERM; [ $RANK = 0 ] && touch ready`, `[ -e ready -a $RANK = 1 ] && exit 3`))
		job.AwaitOutput(t, "deaf")
		job.Signal(t, syscall.SIGTERM)
		wantOnce(t, job.Wait(t), 3, "rank 1 on node1 exited with status 3")
	})
	t.Run("KILL while workers start", func(t *testing.T) {
		// The worker itself strikes, as soon as it has a child.
		must(t, c, "node1", `for i in $(seq 40); do
			rankshim --nproc-per-node=8 sh -c 'sleep 1000 & [ $RANK = '$((i % 8))' ] && kill -KILL $PPID; wait'
		done 2>/dev/null; true`)
		wantNothingLeft(t, c, "node1")
	})
	t.Run("KILL after the guard has died", func(t *testing.T) {
		// The supervisor changes its guard just after the workers' start, and only then answers for them.
		c.Run(t, "node1", `rankshim --supervise sh -c 'sleep 1000 & guard() { pgrep -n -P $PPID -xf worker-guard; }
			until rankshim --status | grep -q "1 of 1 ranks"; do :; done
			old=$(guard); kill -KILL $old; until new=$(guard) && [ $new != $old ]; do sleep 0.01; done; sleep 0.5; kill -KILL $PPID'`)
		wantNothingLeft(t, c, "node1")
	})
}

func TestSignalWhileWorkersStart(t *testing.T) {
	c := newCluster(t, options{Nodes: 1})
	for _, rank := range []int{0, 40, 100, 120} {
		r := c.Run(t, login, fmt.Sprintf(`srun -n1 rankshim --nproc-per-node=128 sh -c '
			[ $RANK = %d ] && scancel --signal=TERM $SLURM_JOB_ID; exec sleep 1000'`, rank))
		if r.Status != 143 {
			t.Errorf("want status 143, got %s", r)
		}
	}
	wantNothingLeft(t, c, "node1")
}

func TestSignalsDuringTheRendezvous(t *testing.T) {
	c := newCluster(t, options{Nodes: 1, NoSlurm: true})
	for _, tc := range []struct {
		wrapper, signal string
		status          int
	}{{"", "QUIT", 131}, {"unshare -pf", "TERM", 143}, {"unshare -pf", "INT", 130}, {"unshare -pf", "HUP", 129}, {"unshare -pf", "USR1", 138}} {
		job := c.Background(t, "node1", "ulimit -c 0; RANK=0 WORLD_SIZE=2 MASTER_ADDR=node1 "+tc.wrapper+" rankshim --verbose echo started")
		job.AwaitOutput(t, "joining by way of")
		signalSupervisor(t, c, "node1", tc.signal)
		if r := job.Wait(t); r.Status != tc.status || r.Stdout != "" || strings.Contains(r.Stderr, "goroutine") {
			t.Errorf("%s %s: want status %d, got %s", tc.wrapper, tc.signal, tc.status, r)
		}
	}
}
