package workers

// Each shape in shapes_test.go goes through the code for last words, and then through a coordinator.

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/internal/supervise/control"
)

// A shape is how one job failed.
type shape struct {
	name   string  // with the project in whose public reports such output is found
	ends   []death // in order of time; any other of the four ranks ends in silence when it is stopped
	named  string
	quoted string
}

// A death is a rank's stderr, and its status or the signal that killed it. SIGTERM is rankshim's own.
type death struct {
	rank   int
	status syscall.WaitStatus
	stderr string
}

func exits(rank, status int, stderr ...string) death {
	return death{rank, syscall.WaitStatus(status << 8), strings.Join(stderr, "\n") + "\n"}
}

func dies(rank int, signal syscall.Signal, stderr ...string) death {
	return death{rank, syscall.WaitStatus(signal), strings.Join(stderr, "\n") + "\n"}
}

func (e death) ending() control.Ending {
	w := &worker{stderr: new(stream)}
	for piece := range slices.Chunk([]byte(e.stderr), 4096) {
		w.stderr.tail.add(piece)
	}
	ending := control.Ending{Worker: e.rank, Exit: describe(e.status)}
	if e.status.Signaled() {
		w.killedBy = e.status.Signal()
	}
	if w.killedBy == unix.SIGTERM {
		ending.Sent = control.TERM
	}
	if e.status != 0 {
		ending.Words = w.lastWords(tracebackAge)
	}
	return ending
}

func (s shape) verdict() (verdict control.Verdict) {
	var plan roster.TaskPlan
	for rank := range 4 {
		plan.Processes = append(plan.Processes, roster.Process{Role: roster.Worker, Index: rank})
	}
	job := &roster.Job{Nodes: []string{"n"}, Runners: []roster.Runner{{Tasks: []roster.TaskPlan{plan}}}}
	task, _ := control.NewTask(control.Config{Node: "n", Job: job, Grace: 10 * time.Second})
	var now time.Duration
	var feed func(control.Event)
	feed = func(e control.Event) {
		for _, action := range task.Step(now, e) {
			switch a := action.(type) {
			case control.Look:
				feed(control.Looked{Purpose: a.Purpose})
			case control.AskGPUs:
				feed(control.GPUs{})
			case control.Save:
				verdict = a.Verdict
			}
		}
	}
	feed(control.Claimed{})
	ends := slices.Clone(s.ends)
	for rank := range plan.Processes { // the second end of a rank is ignored
		ends = append(ends, dies(rank, unix.SIGTERM))
	}
	for _, e := range ends {
		now += 100 * time.Millisecond
		if e.status.Signal() == unix.SIGTERM && now < 11*time.Second {
			now = 11 * time.Second
			feed(control.Tick{})
		}
		feed(e.ending())
	}
	return verdict
}

func TestShapesOfFailure(t *testing.T) {
	for _, s := range shapes() {
		t.Run(s.name, func(t *testing.T) {
			failure := s.verdict().Failure
			if failure == nil {
				t.Fatal("no verdict")
			}
			quote := strings.Join(failure.Stderr, "\n")
			if failure.Name != s.named {
				t.Errorf("want %s, got %s %s", s.named, failure.Name, failure.How)
			}
			if !strings.Contains(quote, s.quoted) || len(failure.Stderr) > 70 {
				t.Errorf("want a short quote with %q, got\n%s", s.quoted, quote)
			}
		})
	}
}
