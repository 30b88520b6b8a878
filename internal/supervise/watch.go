package supervise

// Looking at the workers. Reading another process's memory can block, so it is
// done beside the loop, and never waited for without a limit.

import (
	"os"
	"slices"
	"sync"
	"time"

	"github.com/rankshim/rankshim/internal/hang/inspect"
	"github.com/rankshim/rankshim/internal/hang/stall"
	"github.com/rankshim/rankshim/internal/hang/status"
	"github.com/rankshim/rankshim/internal/start/spec"
	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/sys/words"
)

// A watch lasts for one attempt. Its methods may be called on nil.
type watch struct {
	looked chan control.Looked
	size   int // the world size, which differs between a launch file's runners

	mu      sync.Mutex
	workers []*watched // nil where one has ended
}

type watched struct {
	*inspect.Follower
	pid    int
	stacks string // the file for them, if any
}

func (l *loop) newWatch(p spec.Placement, trainers []spec.Trainer) *watch {
	// Buffered, so that a look that finishes after the attempt does not block for ever.
	w := &watch{looked: make(chan control.Looked, 8), size: p.Plan.WorldSize, workers: make([]*watched, len(trainers))}
	for i, t := range trainers {
		if pid := l.parent.PID(i); pid != 0 {
			rank := stall.Rank{Name: t.String(), Role: string(t.Role), Index: t.Index, Node: l.spec.ID.Node, Serves: t.Serves}
			w.workers[i] = &watched{inspect.Follow(pid, rank), pid, l.rankFile(p, t.Process, "stacks")}
		}
	}
	return w
}

func (w *watch) answers() <-chan control.Looked {
	if w == nil {
		return nil
	}
	return w.looked
}

func (w *watch) running() []*watched {
	if w == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.workers)
}

// drop stops looking at a process id that may soon be another's.
func (w *watch) drop(worker int) {
	if w != nil && worker < len(w.workers) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.workers[worker] = nil
	}
}

// forget clears the histories after a suspension, which would look like a hang.
func (w *watch) forget() {
	for _, worker := range w.running() {
		if worker != nil {
			worker.Forget()
		}
	}
}

func (l *loop) look(purpose control.Purpose) {
	w := l.watch.Load()
	workers := w.running()
	var followers []*inspect.Follower
	for _, worker := range workers {
		if worker != nil {
			followers = append(followers, worker.Follower)
		}
	}
	sampled := make(chan struct{})
	go func() {
		defer close(sampled)
		inspect.SampleAll(followers, purpose != control.Routine)
		for i := 0; i < 2 && purpose == control.ForBlame; i++ {
			time.Sleep(125 * time.Millisecond)
			inspect.SampleAll(followers, true)
		}
		e := control.Looked{Purpose: purpose, Workers: map[int]stall.Summary{}}
		for i, worker := range workers {
			if worker != nil {
				e.Workers[i], _ = worker.Latest()
			}
		}
		w.looked <- e
	}()
	for _, worker := range workers {
		if worker == nil || purpose == control.Routine || worker.stacks == "" {
			continue
		}
		l.parent.Write("stacks", worker.stacks, func(path string) error {
			<-sampled
			summary, sample := worker.Latest()
			if purpose == control.BeforeStop && len(summary.Stack) == 0 {
				return nil
			}
			return os.WriteFile(path, []byte(words.Printable(sample.Stacks())), 0o666)
		})
	}
}

// status answers --status, on a goroutine of its own. It takes samples of its
// own, so that asking has no bearing on whether the job is judged hung.
func (l *loop) status() []status.Rank {
	var ranks []status.Rank
	var known []stall.Summary
	w := l.watch.Load()
	for _, worker := range w.running() {
		if worker != nil {
			summary, _ := worker.Latest()
			known = append(known, summary)
			ranks = append(ranks, status.Rank{
				Job:     status.Job{RunID: l.Placement.RunID, SlurmJob: os.Getenv("SLURM_JOB_ID"), Size: w.size},
				Summary: stall.Summary{Rank: summary.Rank, PID: worker.pid},
			})
		}
	}
	status.Observe(ranks)
	for i := range ranks {
		if ranks[i].Still >= status.Window {
			ranks[i].Still = max(ranks[i].Still, known[i].Still)
		}
	}
	return ranks
}
