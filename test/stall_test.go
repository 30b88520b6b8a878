// Real hangs, and healthy runs that resemble them, read by inspect and judged by
// stall. A framework is imported once, and each case's ranks are forked from it.

package test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rankshim/rankshim/internal/hang/inspect"
	"github.com/rankshim/rankshim/internal/hang/stall"
	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

const (
	stallRanks  = 3
	stallPeriod = 200 * time.Millisecond
	stallWindow = 1500 * time.Millisecond
)

// A stallCase that is hung names its suspects at the line that its script marks.
type stallCase struct {
	name     string
	state    stall.State
	suspects []int
	says     string // a pattern for the report
}

func TestStallTorch(t *testing.T) {
	one, hung := []int{1}, stall.Hung
	hangs := []stallCase{
		{"loader", hung, one, `rank 1 +torch_cases.py:\d+ __getitem__ < torch_cases.py:\d+ train .*\(in its loader's process; asleep in read\)\nranks 0,2 +torch_cases.py:\d+ train > backward`},
		{"loader_inline", hung, one, `asleep in read`},
		{"loader_all", hung, []int{0, 1, 2}, `ranks 0-2 are at`},
		{"loader_most", hung, []int{1, 2}, `ranks 1-2 are at .*, and the others wait for them`},
		{"read", hung, one, `rank 1 on node1 is at torch_cases.py:\d+ in read, and the others wait for it`},
		{"deadlock", hung, one, `asleep in futex`},
		{"deadlock_joined", hung, one, `in another thread`},
		{"gil", hung, one, `asleep in sleep`},
		{"stopped", hung, one, `is stopped at`},
		{"state_d", hung, one, `is in state D at`},
		{"never_joins", hung, one, `> init_process_group`},
		{"exits", hung, one, `rank 1 on node1 has exited with status 0, and the others wait for it`},
		{"skip", hung, one, `> barrier`},
		{"fewer_batches", hung, one, `> barrier`},
		{"pipeline", hung, one, `(?s)> send.*> recv`},
		{"blocks_exit", hung, one, `in a thread that blocks its exit`},
		{"all_wait", hung, nil, `all ranks are at torch_cases.py:\d+ in all_wait, and no rank can be singled out`},
	}
	healthy := []stallCase{
		{name: "training", state: stall.Healthy},
		{name: "silent", state: stall.Healthy},
		{name: "silent_module", state: stall.Healthy},
		{name: "slow_loader", state: stall.Busy, suspects: one},
		{name: "checkpoint", state: stall.Busy, suspects: one},
		{name: "evaluation", state: stall.Busy, suspects: one},
		{name: "compilation", state: stall.Busy, suspects: one},
		{name: "child", state: stall.Busy, suspects: one},
	}
	f := newForks(t, clustertest.Torch, "torch_cases.py", "torch", "torch._dynamo")
	f.run(t, "hangs", hangs)
	f.run(t, "spin", hangs, "--spin")
	f.run(t, "tracker", hangs, "--tracker")
	f.run(t, "healthy", healthy)
	// Without a GPU, nothing shows that ranks which spin in the user's code are waiting.
	f.run(t, "healthy spin", []stallCase{
		{name: "checkpoint", state: stall.Busy}, {name: "compilation", state: stall.Busy}, {name: "child", state: stall.Busy},
	}, "--spin", "--tracker")

	t.Run("timeout", func(t *testing.T) {
		t.Parallel()
		job := f.start(t, "timeout", "--tracker")
		var last [stallRanks]stall.Summary
		job.await(t, "a timeout", func() bool {
			for i, s := range job.look() {
				if job[i].status() < 0 {
					last[i] = s
				}
			}
			return job[0].status() > 0
		})
		wantMatch(t, job.output(), `Timed out`)
		want := stallCase{"timeout", hung, one, `the others wait for it`}
		f.check(t, want, stall.Awaited(last[1:], last[:1], true))

		// The same for a job that nobody had watched.
		job[1].history.Reset()
		job[2].history.Reset()
		job.await(t, "a few samples", func() bool { return job.look()[1].Still >= stallPeriod })
		f.check(t, want, stall.Awaited(job.look()[1:], []stall.Summary{{Rank: last[0].Rank}}, true))
	})
}

func TestStallLightning(t *testing.T) {
	f := newForks(t, clustertest.Torch, "lightning_cases.py", "lightning", "torch._dynamo")
	hangs := []stallCase{{"loader", stall.Hung, []int{1}, `in its loader's process`}, {"step", stall.Hung, []int{1}, `> backward`}}
	f.run(t, "plain", append(hangs, stallCase{name: "training", state: stall.Healthy}, stallCase{name: "checkpoint", state: stall.Busy, suspects: []int{1}}))
	f.run(t, "spin", hangs, "--spin", "--tracker")
}

func TestStallJAX(t *testing.T) {
	f := newForks(t, clustertest.JAX, "jax_cases.py", "jax", "jax.experimental.multihost_utils")
	hangs := []stallCase{{"never_joins", stall.Hung, []int{1}, `> initialize`}, {"read", stall.Hung, []int{1}, `> process_allgather`}}
	f.run(t, "plain", append(hangs, stallCase{name: "training", state: stall.Healthy}, stallCase{name: "compilation", state: stall.Busy, suspects: []int{1}}))
	f.run(t, "spin", hangs, "--spin", "--tracker")
}

// forks is a running forks.py.
type forks struct {
	script, dir string
	mu          sync.Mutex
	requests    io.Writer
	port        int
}

func newForks(t *testing.T, framework clustertest.Component, script string, modules ...string) *forks {
	c := newCluster(t, options{Nodes: 1, NoSlurm: true})
	command := pythonCommand(t, framework, "test/testdata/hangs/forks.py")
	cmd := c.Command("node1", append(strings.Fields(command), modules...)...)
	cmd.Env = append(cmd.Env, "PYTHONDONTWRITEBYTECODE=1")
	cmd.Stderr = os.Stderr
	requests, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = requests.Close(), cmd.Wait() })
	return &forks{script: clustertest.Path(t, "test/testdata/hangs/"+script), dir: c.Dir, requests: requests, port: 20000}
}

// run runs cases one after another, beside the other lists.
func (f *forks) run(t *testing.T, name string, cases []stallCase, flags ...string) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		for _, want := range cases {
			t.Run(want.name, func(t *testing.T) {
				job := f.start(t, append([]string{want.name}, flags...)...)
				job.await(t, "every rank to begin", func() bool { return strings.Count(job.output(), "begun") == len(job) })
				// A hang must be right when it is first seen. Anything else has to last.
				var v stall.Verdict
				begun := time.Now()
				job.await(t, string(want.state), func() bool {
					v = stall.Judge(job.look(), stallWindow, stall.Evidence{})
					settled := v.State == want.state && slices.Equal(v.Hang().Suspects, want.suspects)
					return v.State == stall.Hung || settled && time.Since(begun) > 3*stallWindow
				})
				f.check(t, want, v)
			})
		}
	})
}

func (f *forks) check(t *testing.T, want stallCase, v stall.Verdict) {
	t.Helper()
	report, got := v.Headline()+"\n"+strings.Join(v.Lines(), "\n"), v.Hang()
	if v.State != want.state || !slices.Equal(got.Suspects, want.suspects) {
		t.Fatalf("want %s with the suspects %v, got %s with %v:\n%s", want.state, want.suspects, v.State, got.Suspects, report)
	}
	if v.State != stall.Hung {
		return
	}
	t.Log(report)
	wantMatch(t, report, want.says)
	if len(v.Suspects) == 0 || v.Suspects[0].Exited {
		return
	}
	source, err := os.ReadFile(f.script)
	if err != nil {
		t.Fatal(err)
	}
	line := 1 + slices.IndexFunc(strings.Split(string(source), "\n"), func(line string) bool {
		_, cases, _ := strings.Cut(line, "# at: ")
		return slices.Contains(strings.Fields(cases), want.name)
	})
	if got.File != f.script || got.Line != line {
		t.Errorf("want line %d of %s, got line %d of %s", line, f.script, got.Line, got.File)
	}
}

type forkedJob []*forkedRank

type forkedRank struct {
	pid     int
	log     string
	started time.Time
	reader  *inspect.Reader
	history stall.History
}

func (f *forks) start(t *testing.T, args ...string) (job forkedJob) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.port++
	for rank := range stallRanks {
		name := filepath.Join(f.dir, fmt.Sprint(f.port, ".", rank))
		index, size := strconv.Itoa(rank), strconv.Itoa(stallRanks)
		pid := f.fork(t, name, append([]string{f.script}, args...), map[string]string{
			"RANK": index, "LOCAL_RANK": index, "WORLD_SIZE": size, "LOCAL_WORLD_SIZE": size,
			"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": strconv.Itoa(f.port),
		})
		t.Cleanup(func() { _ = syscall.Kill(-pid, syscall.SIGKILL) })
		history := stall.History{Rank: stall.Rank{Name: "rank " + index, Index: rank, Node: "node1"}}
		job = append(job, &forkedRank{pid, name + ".log", time.Now(), inspect.NewReader(pid), history})
	}
	return job
}

// fork returns the new rank's pid as we see it, and copies its output to name.log.
func (f *forks) fork(t *testing.T, name string, argv []string, env map[string]string) int {
	ok := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: name})
	ok(err)
	defer func() { _ = listener.Close() }()
	ok(listener.SetDeadline(time.Now().Add(3 * time.Minute)))
	ok(json.NewEncoder(f.requests).Encode(struct {
		Argv   []string          `json:"argv"`
		Env    map[string]string `json:"env"`
		Socket string            `json:"socket"`
	}{argv, env, name}))
	conn, err := listener.AcceptUnix()
	ok(err)
	raw, err := conn.SyscallConn()
	ok(err)
	var peer *syscall.Ucred
	ok(raw.Control(func(fd uintptr) {
		peer, err = syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	}))
	ok(err)
	log, err := os.Create(name + ".log")
	ok(err)
	go func() {
		_, _ = io.Copy(log, conn)
		_, _ = log.Close(), conn.Close()
	}()
	return int(peer.Pid)
}

// status returns the wait status of a rank that has ended, or else -1.
func (r *forkedRank) status() int {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", r.pid))
	if !strings.Contains(string(stat), ") Z ") {
		return -1
	}
	fields := strings.Fields(string(stat))
	status, _ := strconv.Atoi(fields[len(fields)-1])
	return status
}

func (job forkedJob) look() (summaries []stall.Summary) {
	for _, r := range job {
		r.history.Add(time.Since(r.started), r.reader.Sample(true))
		s := r.history.Summary()
		if r.status() == 0 {
			s = stall.Summary{Rank: s.Rank, Exited: true}
		}
		summaries = append(summaries, s)
	}
	return summaries
}

func (job forkedJob) output() (text string) {
	for _, r := range job {
		log, _ := os.ReadFile(r.log)
		text += string(log)
	}
	return text
}

func (job forkedJob) await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for end := time.Now().Add(3 * time.Minute); !done(); time.Sleep(stallPeriod) {
		if time.Now().After(end) {
			t.Fatalf("waited in vain for %s: %+v\n%s", what, job.look(), job.output())
		}
	}
}
