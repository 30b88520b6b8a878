package test

// Output that cannot be written keeps no job from ending, and what can be is not lost.

import (
	"strings"
	"syscall"
	"testing"
)

func TestNobodyReadsStdout(t *testing.T) {
	c := newCluster(t, options{Nodes: 1, NoSlurm: true})
	must(t, c, "node1", "mkfifo unread")
	// Rank 1 fails with its own stdout blocked, and its last words behind that.
	const failing = `sh -c 'yes & [ $RANK = 1 ] && sleep 1 && echo last words >&2 && exit 3; wait' 1<>unread`
	r := c.Run(t, "node1", "rankshim --nproc-per-node=2 --grace=1 "+failing)
	wantMessages(t, r, 3, "rank 1 on node1 exited with status 3", "the last output on node1 is lost")
	wantMatch(t, r.Stderr, "the end of its stderr:\n    last words\n")

	r = c.Run(t, "node1", "rankshim --nproc-per-node=2 --grace=1 --log-dir=logs "+failing+" 2>&1; echo $?; cat logs/*/verdict.json")
	wantMatch(t, r.Stdout, `(?s)^3\n.*"name": "rank 1".*"last words"`)

	job := c.Background(t, "node1", "exec rankshim --nproc-per-node=2 --grace=1000 "+failing)
	job.AwaitOutput(t, "exited with status 3")
	job.Signal(t, syscall.SIGTERM)
	wantMessages(t, job.Wait(t), 3, "exited with status 3", "the last output on node1 is lost")
}

func TestStuckLogDir(t *testing.T) {
	c := newCluster(t, options{Nodes: 1, NoSlurm: true})
	// The first attempt covers the folder with a FUSE file system that has no server.
	r := c.Run(t, "node1", `exec 9<>/dev/fuse; rankshim --log-dir=logs --grace=1 --max-restarts=1 sh -c '
		[ $TORCHELASTIC_RESTART_COUNT = 1 ] && seq 1000000 || mount -i -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0 none logs; exit 3' | tail -n 1
		exit $PIPESTATUS`)
	wantMessages(t, r, 3, "exited with status 3", "the last output on node1 is lost",
		"rank0.attempt1.log is being lost, but the training goes on", "exited with status 3", "the last output on node1 is lost")
	wantMatch(t, r.Stdout, "^1000000\n$")
}

func TestFullDisk(t *testing.T) {
	c := newCluster(t, options{})
	r := c.Run(t, login, `mkdir small; srun -N2 --ntasks-per-node=2 unshare -m sh -c 'mount -t tmpfs -o size=64k tmpfs small
		rankshim --log-dir=small --show-ranks=0 sh -c "seq 100000 >&2; echo finished" 2>&1 | grep -v ^[0-9]; find small -type f "(" -name "*verdict*" -o -name ".*" ")"'`)
	wantMessages(t, r, 0, `rank\d.attempt0.log is being lost`, "cannot save the verdict")
	if !strings.Contains(r.Stdout, "finished\n") || strings.Contains(r.Stdout, "\nsmall/") {
		t.Errorf("want the training to go on, and no empty file, got %s", r)
	}
}

func TestNoOutputIsLost(t *testing.T) {
	c := newCluster(t, options{Nodes: 1, NoSlurm: true})
	for name, script := range map[string]string{
		"a filter":               `rankshim --supervise bash -c 'seq 1000000 > >(gzip >x.gz)' && zcat x.gz | wc -l`,
		"a slow filter":          `rankshim --supervise bash -c 'exec > >(sleep 2; cat); seq 10000' | sed 'p;p;p;p;p;p;p;p;p' | sed 'p;p;p;p;p;p;p;p;p' | wc -l`,
		"a filter of a failure":  `rankshim --supervise bash -c 'seq 1000000 > >(gzip >x.gz); exit 1' 2>/dev/null; zcat x.gz | wc -l`,
		"filters yet to run":     `for i in $(seq 20); do taskset -c "$(ps -o psr= $$ | xargs)" rankshim --supervise bash -c 'echo > >(exec seq 50000)'; done | wc -l`,
		"a slow reader":          `rankshim --supervise seq 1000000 | { sleep 2; wc -l; }`,
		"a pipe that won't wait": `rankshim --supervise sh -c 'perl -MFcntl -e "fcntl(STDIN, F_SETFL, O_NONBLOCK)" <&9; seq 1000000' 9>&1 | { sleep 1; wc -l; }`,
	} {
		if r := c.Run(t, "node1", script); r.Stdout != "1000000\n" || r.Stderr != "" {
			t.Errorf("%s: want 1000000 lines, got %s", name, r)
		}
	}
	r := c.Run(t, "node1", `rankshim --supervise --grace=0 bash -c 'echo > >(exec sleep 1000)'`)
	wantOnce(t, r, 0, "warning: a process that reads a worker's pipe on node1 has not finished")
}
