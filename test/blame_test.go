package test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

func TestTheRankThatRaisedIsBlamed(t *testing.T) {
	trainer := frameworkScript(t, clustertest.Torch, "torch_fails.py")
	c := clustertest.New(t, options{Nodes: 3})
	for _, tc := range []struct{ name, flags, command, how string }{
		{"a slow exit", "", trainer + " --hook=4", "exited with status 1"},
		{"an exit that outlasts our patience", "--grace=2", trainer + " --hook=1000", "raised an exception, and was stopped"},
		{"through tee", "", "bash -o pipefail -c " + quote(trainer+" 2>&1 | tee log$RANK"), "exited with status 1"},
		{"with @record and no traceback", "", trainer + " --record --hook=1", "exited with status 1"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			r := c.Run(t, login, "srun -N3 rankshim --supervise "+tc.flags+" "+tc.command)
			wantOnce(t, r, 1, "^rankshim: rank 2 on node3 "+tc.how)
			wantMatch(t, r.Stderr, `the end of its std...:\n    .*Traceback.*\n(    .*\n)+    .*ValueError: bad batch\n    ...\n(    logger.*\n){3}`)
		})
	}
	wantMatch(t, must(t, c, "node3", "ls $TMPDIR"), "^$") // of the error files
}

func TestNobodyIsBlamedWithoutEvidence(t *testing.T) {
	c := newCluster(t, options{Nodes: 1, NoSlurm: true})
	r := c.Run(t, "node1", `rankshim --nproc-per-node=3 --grace=1 sh -c '[ $RANK = 1 ] && echo Connection reset by peer >&2 && exit 5; exec sleep 100'`)
	wantOnce(t, r, 5, "^rankshim: the job failed, and no rank can be singled out: rank 1 on node1 exited with status 5 after it lost a connection$")
	wantMatch(t, r.Stderr, "stopped as a result: ranks 0,2\n")
}

func TestWorkersTextIsHarmless(t *testing.T) {
	c := newCluster(t, options{Nodes: 1, NoSlurm: true})
	r := c.Run(t, "node1", `rankshim --show-ranks=9 sh -c 'printf "\033[2J\007\302\233gone\n"; exit 1'; rankshim $'--\033[1m' true`)
	wantMatch(t, r.Stderr, `\n    \\x1b\[2J\\a\\u009bgone\nrankshim: unknown flag --\\x1b\[1m`)
}

func TestOutOfMemory(t *testing.T) {
	c := newCluster(t, options{Nodes: 1, NoSlurm: true})
	cgroup := clustertest.MemoryCgroup(t, 400<<20)
	// A host has a /sys of its own, without cgroups, so this runs with the cluster's first process's.
	r := c.Run(t, "node1", fmt.Sprintf(`nsenter --target 1 --mount sh -c 'echo $$ >%s; exec "$@"' - \
		rankshim --nproc-per-node=2 sh -c '[ $RANK = 1 ] && exec tail /dev/zero; exec sleep 100'`, filepath.Join(cgroup, "cgroup.procs")))
	wantOnce(t, r, 137, `rank 1 on node1 was killed by SIGKILL: out of memory, as its cgroup shows \(it peaked at \d+ MiB, and the limit is 400 MiB\)`)
}
