package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

func TestRestartsLeakNothing(t *testing.T) {
	c := newCluster(t, options{Nodes: 1, NoSlurm: true, NoRace: true})
	r := c.Run(t, "node1", `rankshim --max-restarts=300 --framework=paddle --log-dir=$TMPDIR sh -c '
		case $TORCHELASTIC_RESTART_COUNT in 1|300) sleep 0.5; echo $(ls /proc/$PPID/fd | wc -l) $(grep -c rankshim/port /proc/net/unix); esac; exit 1' 2>/dev/null`)
	if counts := strings.Split(r.Stdout, "\n"); r.Status != 1 || len(counts) != 3 || counts[0] != counts[1] {
		t.Errorf("want as many descriptors and port claims in the last attempt as in the second, got %s", r)
	}
}

func TestSupervisorDiesBetweenAttempts(t *testing.T) {
	c := newCluster(t, options{})
	// A leftover that is deaf to TERM holds the job between two attempts.
	job := c.Background(t, login, fanOut+`--max-restarts=1 --grace=5 sh -c '[ $RANK = 0 ] && trap "" TERM && { sleep 1000 & touch held; exit; }
		until [ -e held ]; do sleep 0.05; done; sleep 0.5; [ $RANK != 3 ]'`)
	job.AwaitOutput(t, "restart 1 of 1")
	signalSupervisor(t, c, "node2", "KILL")
	wantMessages(t, job.Wait(t), 137, "rank 3 on node2 exited with status 1", "ranks 2-3 on node2 vanished: its connection closed")
	wantNothingLeft(t, c, "node1", "node2")
}

func TestRestartsOfAnMPITrainer(t *testing.T) {
	t.Parallel()
	for _, f := range flavours {
		t.Run(string(f.name), func(t *testing.T) {
			c := newCluster(t, options{NoSlurm: true})
			trainer := clustertest.BuildMPI(t, f.name, "testdata/mpi/allreduce.c")
			for _, hosts := range [][]string{{"node1:2", "node2:2"}, nil} {
				run := func(script string) result {
					return c.Run(t, "node1", fmt.Sprintf("%s -n 4 rankshim --max-restarts=1 sh -c '%s' %s", c.Mpirun(t, f.name, hosts...), script, trainer))
				}
				for when, script := range map[string]string{
					"before MPI_Init": `[ $RANK = 3 ] && sleep 2 && exit 3; exec $0`,
					"after it":        `$0 || exit; [ $RANK = 3 ] && exit 3; sleep 100`,
				} {
					if r := run(script); r.Status == 0 || !strings.Contains(r.Stderr, "not restarted: the trainer uses MPI") {
						t.Errorf("a failure %s on %v: want an end and its reason, got %s", when, hosts, r)
					}
				}
				// Until MPI has been used, nothing is in the way.
				r := run(`[ $TORCHELASTIC_RESTART_COUNT = 1 ] && exec $0`)
				if r.Status != 0 || strings.Count(r.Stdout, "sum=6\n") != 4 {
					t.Errorf("on %v: want a restart, got %s", hosts, r)
				}
			}
			wantNothingLeft(t, c, "node1", "node2")
		})
	}
}

func TestTooFewDescriptorsOrProcesses(t *testing.T) {
	c := newCluster(t, options{Nodes: 1, NoSlurm: true})
	r := c.Run(t, "node1", "ulimit -n 100; rankshim --nproc-per-node=64 sleep 1000")
	wantOnce(t, r, 125, `could not start: .*too many open files; raise the limit on open files \(ulimit -n\)`)
	// A user of its own, since the limit counts a user's processes in all the clusters.
	r = c.Run(t, "node1", "ulimit -u 50; setpriv --reuid=54322 --regid=54322 --clear-groups rankshim --nproc-per-node=64 sleep 1000")
	wantOnce(t, r, 125, `could not start: .*raise the limit on processes \(ulimit -u`)
	wantNothingLeft(t, c, "node1")
}
