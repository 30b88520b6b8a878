// Running shell scripts on hosts. Output goes to files, because a stuck daemon
// would hold a pipe open for ever. Deadlines only turn a hang into a failure,
// and are far longer than anything should take.

package clustertest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

const deadline = 3 * time.Minute

// A Result is what a script printed, and its status as a shell would give it.
type Result struct {
	Script         string
	Stdout, Stderr string
	Status         int
}

func (r Result) String() string {
	return fmt.Sprintf("status %d\n--- stdout\n%s--- stderr\n%s", r.Status, r.Stdout, r.Stderr)
}

// A Job is a script that runs in the background.
type Job struct {
	script string
	dir    string
	cmd    *exec.Cmd
	done   chan struct{}
}

// Run runs a bash script on a host, in Dir, and waits for it.
func (c *Cluster) Run(t testing.TB, host, script string) Result {
	t.Helper()
	return c.Background(t, host, script).Wait(t)
}

// Background starts a bash script on a host, in Dir. If it still runs when the
// test ends, it is stopped.
func (c *Cluster) Background(t testing.TB, host, script string) *Job {
	t.Helper()
	if !c.options.NoSlurm && submits.MatchString(script) {
		c.awaitCompletingJobs()
	}
	j := &Job{script: script, dir: c.newJobDir(t), done: make(chan struct{})}
	j.cmd = c.Command(host, "setsid", "bash", "-c", script)
	create := func(name string) *os.File {
		file, err := os.OpenFile(filepath.Join(j.dir, name), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
		if err != nil {
			t.Fatal(err)
		}
		return file
	}
	stdout, stderr := create("stdout"), create("stderr")
	defer func() { _, _ = stdout.Close(), stderr.Close() }()
	j.cmd.Stdout, j.cmd.Stderr = stdout, stderr
	if err := j.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = j.cmd.Wait() // Job.Wait reports the status
		close(j.done)
	}()
	t.Cleanup(j.stop)
	return j
}

func (c *Cluster) newJobDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp(c.file("jobs"), "")
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// Wait waits for the script to end. The deadline is on progress: it starts again
// whenever the script prints a line that it has not printed before.
func (j *Job) Wait(t testing.TB) Result {
	t.Helper()
	for seen := 0; !j.endsWithin(deadline); {
		before := seen
		seen = len(slices.Compact(slices.Sorted(strings.Lines(j.Output().Stdout))))
		if seen == before {
			j.stop() // what it prints as it dies often says where it hung
			t.Fatalf("no progress for %v: %s\n%s", deadline, j.script, j.Output())
		}
	}
	return j.Output()
}

// Output returns what the script has printed so far. Status is -1 while it runs.
func (j *Job) Output() Result {
	r := Result{Script: j.script, Status: -1}
	if j.ended() {
		status := j.cmd.ProcessState.Sys().(syscall.WaitStatus)
		r.Status = status.ExitStatus()
		if status.Signaled() {
			r.Status = 128 + int(status.Signal())
		}
	}
	stdout, _ := os.ReadFile(filepath.Join(j.dir, "stdout"))
	stderr, _ := os.ReadFile(filepath.Join(j.dir, "stderr"))
	r.Stdout, r.Stderr = string(stdout), string(stderr)
	return r
}

// AwaitOutput waits until the script has printed text on either stream.
func (j *Job) AwaitOutput(t testing.TB, text string) {
	t.Helper()
	var r Result
	printed := func() bool { return strings.Contains(r.Stdout, text) || strings.Contains(r.Stderr, text) }
	poll(func() bool {
		r = j.Output()
		return printed() || r.Status >= 0
	})
	if !printed() {
		t.Fatalf("never printed %q: %s\n%s", text, j.script, r)
	}
}

// Signal signals the script's shell, or the program that it has exec'd.
func (j *Job) Signal(t testing.TB, signal syscall.Signal) {
	t.Helper()
	pid, ok := j.shell()
	if !ok || syscall.Kill(pid, signal) != nil {
		t.Fatalf("ended before it could be signalled: %s\n%s", j.script, j.Output())
	}
}

// shell returns the pid of nsenter's one child, if it still runs.
func (j *Job) shell() (pid int, ok bool) {
	poll(func() bool {
		if j.ended() {
			return true
		}
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", j.cmd.Process.Pid))
		pid, _ = strconv.Atoi(strings.TrimSpace(string(children)))
		return pid > 0
	})
	return pid, pid > 0
}

// stop sends TERM first, so that a launcher can end its ranks on other hosts.
func (j *Job) stop() {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		if pid, ok := j.shell(); ok {
			if syscall.Kill(-pid, signal) != nil {
				_ = syscall.Kill(pid, signal) // it has no group of its own yet
			}
			j.endsWithin(5 * time.Second)
		}
	}
}

func (j *Job) ended() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

func (j *Job) endsWithin(limit time.Duration) bool {
	select {
	case <-j.done:
		return true
	case <-time.After(limit):
		return false
	}
}

// Await waits until a condition holds, and fails the test if it never does.
func Await(t testing.TB, what string, condition func() bool) {
	t.Helper()
	if !poll(condition) {
		t.Fatalf("waited %v for %s", deadline, what)
	}
}

func poll(condition func() bool) bool {
	for end := time.Now().Add(deadline); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(end) {
			return false
		}
	}
	return true
}
