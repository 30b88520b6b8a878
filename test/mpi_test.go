package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
	"github.com/rankshim/rankshim/internal/testing/tier"
)

// Many runs, because the wrong ways to use PMI and PMIx fail only now and then.
var flavours = []struct {
	name clustertest.Component
	runs int
}{
	{clustertest.OpenMPI4, tier.Pick(2, 20)}, {clustertest.OpenMPI5, tier.Pick(2, 20)}, {clustertest.MPICH5, tier.Pick(2, 20)},
	{clustertest.OpenMPI416, 3}, {clustertest.IntelMPI, tier.Pick(1, 3)}, {clustertest.MVAPICH4, tier.Pick(1, 3)},
}

func TestMPI(t *testing.T) {
	t.Parallel()
	for _, f := range flavours {
		t.Run(string(f.name), func(t *testing.T) {
			c := newCluster(t, options{NoSlurm: true})
			mpirun := c.Mpirun(t, f.name, "node2:2", "node1:2") + " -n 4 "
			allreduce := clustertest.BuildMPI(t, f.name, "testdata/mpi/allreduce.c")
			repeat := func(runs int, command, line string) {
				t.Helper()
				r := c.Run(t, login, fmt.Sprintf("for i in $(seq %d); do %s || exit; done", runs, mpirun+command))
				if r.Status != 0 || strings.Count(r.Stdout, line+"\n") != 4*runs || len(messages(r)) > 0 {
					t.Errorf("%s: want %d times %q, got %s", command, 4*runs, line, r)
				}
			}
			// Intel's mpiexec gives 255 if it gets to kill a rank after another's failure.
			failing := func(script string, status int) result {
				r := c.Run(t, login, script)
				if f.name == clustertest.IntelMPI && r.Status == 255 {
					r.Status = status
				}
				return r
			}
			wantSum(t, c.Run(t, login, mpirun+"rankshim "+sum(t)), "node2", "node2", "node2", "node1", "node1")
			repeat(f.runs, "rankshim "+allreduce, "sum=6")
			repeat(f.runs, `rankshim sh -c 'sleep 0.0$((RANK * 3)); echo done'`, "done")
			repeat(2, "rankshim --supervise "+allreduce, "sum=6")
			repeat(1, `rankshim --supervise sh -c 'sleep 0.$RANK; echo done'`, "done")
			wantMatch(t, must(t, c, login, mpirun+"rankshim --check"), `node\[2,1\] +0-3|node\[1-2\] +0-3`)

			mpirun = c.Mpirun(t, f.name) + " -n 4 "
			repeat(1, "rankshim "+allreduce, "sum=6")
			wantSum(t, c.Run(t, "node1", mpirun+"rankshim "+sum(t)), "node1", "node1", "node1", "node1", "node1")

			mpirun = c.Mpirun(t, f.name, "node1:2", "node2:2")
			wantSum(t, c.Run(t, "node1", mpirun+" -n 4 rankshim "+sum(t)), "node1", "node1", "node1", "node2", "node2")
			wantRefusal(t, failing(mpirun+" -n 3 rankshim echo started : -n 1 rankshim absent", 127), 127,
				`rank 3 on node.: command "absent" not found`)

			mpirun = c.Mpirun(t, f.name, "node1:1", "node2:1") + " -n 2 rankshim --nproc-per-node=2 "
			wantSum(t, c.Run(t, login, mpirun+sum(t)), "node1", "node1", "node1", "node2", "node2")
			if out := must(t, c, login, mpirun+`sh -c 'env | grep ^PMI; [ ! -e /proc/self/fd/${0:-999} ]'`); out != "" {
				t.Errorf("one of several workers has the launcher's connection: %s", out)
			}
			wantOnce(t, failing(mpirun+`sh -c '[ $RANK = 3 ] && exit 42; sleep 100'`, 42), 42,
				"^rankshim: rank 3 on node2 exited with status 42$")
			wantNothingLeft(t, c, "node1", "node2")
		})
	}
}

// One rank's MPI_Init must not come between its neighbour's messages to PMIx.
func TestSlowPMIxClient(t *testing.T) {
	clustertest.Need(t, clustertest.Strace)
	c := newCluster(t, options{NoSlurm: true})
	const slow = "strace -D -f -b execve -qq -o /dev/null -e trace=sendmsg -e inject=sendmsg:delay_enter=700ms"
	for _, flavour := range []clustertest.Component{clustertest.OpenMPI4, clustertest.OpenMPI5} {
		allreduce := clustertest.BuildMPI(t, flavour, "testdata/mpi/allreduce.c")
		for _, rank := range []int{0, 3} {
			t.Run(fmt.Sprint(flavour, " rank ", rank), func(t *testing.T) {
				out := must(t, c, login, fmt.Sprintf(`%s -n 4 sh -c '[ $PMIX_RANK != %d ] || set -- %s "$@"; exec "$@"' sh rankshim %s`,
					c.Mpirun(t, flavour, "node1:2", "node2:2"), rank, slow, allreduce))
				wantMatch(t, out, `^(sum=6\n){4}$`)
			})
		}
	}
}

func TestMPIInsideAnAllocation(t *testing.T) {
	c := newCluster(t, options{})
	for _, flavour := range clustertest.InTier(clustertest.OpenMPI4, clustertest.OpenMPI416, clustertest.OpenMPI5, clustertest.MPICH5, clustertest.MVAPICH4) {
		r := c.Run(t, login, batch+`batch -N2 --ntasks-per-node=2 --wrap "`+c.Mpirun(t, flavour)+" -n 4 rankshim "+sum(t)+`"`)
		wantSum(t, r, "node1", "node1", "node1", "node2", "node2")
	}
}

func TestMPMD(t *testing.T) {
	c := newCluster(t, options{NoSlurm: true})
	for _, flavour := range []clustertest.Component{clustertest.OpenMPI4, clustertest.OpenMPI5, clustertest.MPICH5, clustertest.MVAPICH4} {
		second := "-n 2"
		if flavour == clustertest.OpenMPI4 || flavour == clustertest.OpenMPI5 { // Open MPI takes hosts for each program
			second = "-H node2:2 -n 2"
		}
		r := c.Run(t, login, fmt.Sprintf("%s -n 2 rankshim %s : %s rankshim --A=1 env %[2]s", c.Mpirun(t, flavour, "node1:2", "node2:2"), sum(t), second))
		wantSum(t, r, "node1", "node1", "node1", "node2", "node2")
	}
}

func TestHydraPMIPort(t *testing.T) {
	c := newCluster(t, options{NoSlurm: true})
	for _, flavour := range []clustertest.Component{clustertest.MPICH5, clustertest.MVAPICH4} {
		mpirun := c.Mpirun(t, flavour, "node1:2", "node2:2") + " -pmi-port -n 4 rankshim "
		wantSum(t, c.Run(t, login, mpirun+sum(t)), "node1", "node1", "node1", "node2", "node2")
		out := must(t, c, login, mpirun+clustertest.BuildMPI(t, flavour, "testdata/mpi/allreduce.c"))
		wantMatch(t, out, `^(sum=6\n){4}$`)
	}
}

func TestNothingStaysAfterExec(t *testing.T) {
	c := newCluster(t, options{})
	for launch, want := range map[string][]string{
		"srun -N2 -n2": nil,
		c.Mpirun(t, clustertest.OpenMPI5, "node1:1", "node2:1") + " -n 2": nil,
		c.Mpirun(t, clustertest.MPICH5, "node1:1", "node2:1") + " -n 2":   {"rankshim-pmi-relay"},
	} {
		job := c.Background(t, login, "rm -f go; "+launch+` rankshim sh -c 'echo up $RANK; until [ -e go ]; do sleep 0.05; done'`)
		job.AwaitOutput(t, "up 0")
		job.AwaitOutput(t, "up 1")
		for _, host := range []string{"node1", "node2"} {
			var got []string
			for _, p := range c.Processes(host) {
				if strings.HasPrefix(p.Command, "rankshim") || strings.HasPrefix(p.Command, clustertest.Rankshim(t)) {
					got = append(got, strings.TrimSpace(p.Command))
				}
			}
			if !slices.Equal(got, want) {
				t.Errorf("%s: want %q on %s, got %q", launch, want, host, got)
			}
		}
		must(t, c, login, "touch go")
		job.Wait(t)
		wantNothingLeft(t, c, "node1", "node2")
	}
}

func TestSilentPMIPort(t *testing.T) {
	c := newCluster(t, options{Nodes: 1, NoSlurm: true})
	c.Background(t, "node1", `exec perl -MIO::Socket::INET -e '$|=1; $s = IO::Socket::INET->new(LocalPort => 7000, Listen => 9); print "bound\n"; sleep'`).
		AwaitOutput(t, "bound")
	const launch = "PMI_PORT=127.0.0.1:7000 PMI_ID=0 MPI_LOCALRANKID=0 rankshim "
	wantRefusal(t, c.Run(t, "node1", launch+"--timeout=1 echo started"), 125, "timed out after 1s: nothing answers at PMI_PORT")
	wantMessages(t, c.Run(t, "node1", launch+"--launcher=none true"), 0)
}
