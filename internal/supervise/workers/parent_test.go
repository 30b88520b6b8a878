package workers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rankshim/rankshim/internal/supervise/control"
)

func init() { runtime.LockOSThread() } // as in the real program

func TestMain(m *testing.M) {
	switch os.Args[0] {
	case GuardName:
		syscall.Exit(Guard())
	case StarterName:
		syscall.Exit(Starter(os.Args[1:]))
	}
	os.Exit(m.Run())
}

func newSupervisor(t *testing.T, scripts ...string) *Parent {
	t.Helper()
	s := New(NewOutput(time.Second, false))
	t.Cleanup(s.Close)
	var children []Child
	for _, script := range scripts {
		children = append(children, Child{Command: Command{File: "/bin/sh", Argv: []string{"sh", "-c", script}, Env: os.Environ()}, Hide: true})
	}
	if err := s.Spawn(children, time.Minute); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *Parent) nextExit() control.Ending {
	for {
		select {
		case <-s.Changed:
			s.Reap()
		case e := <-s.Exits:
			return e
		}
	}
}

func TestOtherChildrenAreLeftToTheirOwners(t *testing.T) {
	s := newSupervisor(t, "exit 3")
	other := exec.Command("sh", "-c", "exit 5")
	if err := other.Start(); err != nil {
		t.Fatal(err)
	}
	for stat := []byte(nil); !strings.Contains(string(stat), ") Z "); time.Sleep(time.Millisecond) {
		stat, _ = os.ReadFile(fmt.Sprintf("/proc/%d/stat", other.Process.Pid))
	}
	if e := s.nextExit(); e.Exit.Status != 3 || s.Sweep(syscall.SIGKILL).Leftovers {
		t.Errorf("got %+v, or a leftover", e)
	}
	if err := other.Wait(); other.ProcessState.ExitCode() != 5 {
		t.Errorf("its status was taken: %v", err)
	}
}

func TestTheGuardForgetsAGroupThatEmptiesLater(t *testing.T) {
	s := newSupervisor(t, "sleep 1000 &")
	s.nextExit()
	if !s.Sweep(0).Leftovers || len(s.guard.groups) != 1 {
		t.Fatalf("want a leftover and its group, got %v", s.guard.groups)
	}
	for s.Sweep(syscall.SIGTERM).Leftovers {
		time.Sleep(time.Millisecond)
	}
	if len(s.guard.groups) != 0 {
		t.Errorf("it still has %v", s.guard.groups)
	}
}

const (
	own = "Traceback (most recent call last):\n  File \"a.py\", line 1, in f\n    connection_reset()\nValueError: bad\n"
	// As PyTorch prints it.
	peer = "[rank0]: Traceback (most recent call last):\n[rank0]:   File \"a.py\", line 2\n[rank0]: RuntimeError: Connection closed by peer\n"
)

func TestLastWords(t *testing.T) {
	noise := func(lines int) string { return strings.Repeat("logger: uploading\n", lines) }
	const more = "...\nlogger: uploading\nlogger: uploading\nlogger: uploading\n"
	const chain = "During handling of the above exception, another exception occurred:\n"
	logged := fmt.Sprintf("{%q: %q}\n", "exc_info", own+chain+own) // as a JSON logger writes it
	for name, c := range map[string]struct{ output, want string }{
		"no traceback":             {noise(20), noise(10)},
		"a table of numbers":       {strings.Repeat("12  0.5  0.3\n", 20), strings.Repeat("12  0.5  0.3\n", 10)},
		"a progress bar":           {"10%\r90%\r\n\n", "90%\n"},
		"a few lines after":        {noise(5) + own + noise(2), own + noise(2)},
		"many lines after":         {own + noise(12), own + more},
		"megabytes after":          {noise(5000) + own + noise(100000), own + more},
		"the last of two":          {own + peer, peer},
		"a chain":                  {own + "\n" + chain + "\n" + peer, own + chain + peer},
		"not a destructor's":       {own + "Exception ignored in: <function f>\n" + peer + noise(10), own + more},
		"cut short":                {"Traceback (most recent call last):\n", "Traceback (most recent call last):\n"},
		"a chain on one line":      {logged, logged},
		"a data loader's original": {own + "Original " + own, own + "Original " + own},
	} {
		for _, size := range []int{7, 4096, maxLine} {
			var end Tail
			for piece := range slices.Chunk([]byte(c.output), size) {
				end.add(piece)
			}
			if got := strings.Join(quote(end.words(tracebackAge)), "\n") + "\n"; got != c.want {
				t.Errorf("%s, in pieces of %d: want\n%sgot\n%s", name, size, c.want, got)
			}
		}
	}
}

func TestAnOldTracebackIsNoEvidence(t *testing.T) {
	var end Tail
	end.add([]byte(own))
	end.sawAt = end.sawAt.Add(-tracebackAge)
	if _, traceback := end.words(tracebackAge); traceback != nil {
		t.Errorf("got %q", traceback.lines)
	}
}

func TestOutOfMemory(t *testing.T) {
	mount := t.TempDir()
	for name, text := range map[string]string{
		"job/memory.max": "104857600\n", "job/step/memory.max": "max\n", "job/step/memory.events": "oom 4\noom_kill 2\n", "job/step/task/cgroup.procs": "",
	} {
		_ = os.MkdirAll(filepath.Dir(filepath.Join(mount, name)), 0o755)
		_ = os.WriteFile(filepath.Join(mount, name), []byte(text), 0o644)
	}
	cgroup := cgroupDirs(mount, "0::/job/step/task\n")
	for _, c := range []struct {
		before int
		peak   int64
		want   string
	}{
		{1, 10 << 20, "out of memory, as its cgroup shows (it peaked at 10 MiB, and the limit is 100 MiB)"},
		{2, 95 << 20, "probably out of memory (it peaked at 95 MiB, and the limit is 100 MiB)"},
		{2, 10 << 20, ""},
	} {
		if got, _, _ := strings.Cut(outOfMemory(cgroup, c.before, c.peak), ";"); got != c.want {
			t.Errorf("want %q, got %q", c.want, got)
		}
	}
}
