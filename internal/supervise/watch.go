package supervise

// Looking at the workers. Reading another process's memory can block, so it is
// done beside the loop, and never waited for without a limit.

import (
	"cmp"
	"context"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/rankshim/rankshim/internal/hang/inspect"
	"github.com/rankshim/rankshim/internal/hang/ras"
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
	said   func(age time.Duration) (lines []string, raised string)
}

func (l *loop) newWatch(p spec.Placement, trainers []spec.Trainer) *watch {
	// Buffered, so that a look that finishes after the attempt does not block for ever.
	w := &watch{looked: make(chan control.Looked, 8), size: p.Plan.WorldSize, workers: make([]*watched, len(trainers))}
	for i, t := range trainers {
		if pid := l.parent.PID(i); pid != 0 {
			rank := stall.Rank{Name: t.String(), Role: string(t.Role), Index: t.Index, Node: l.spec.ID.Node, Serves: t.Serves}
			w.workers[i] = &watched{inspect.Follow(pid, rank), pid, l.rankFile(p, t.Process, "stacks"), l.parent.Said(i)}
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

// summary adds what a rank printed just before it stopped. A loader works ahead, so its error may be older.
func (w *watched) summary() stall.Summary {
	s, _ := w.Latest()
	before := 30 * time.Second
	if s.Wait == stall.Loader {
		before = 10 * time.Minute
	}
	if s.Still >= time.Second {
		if lines, raised := w.said(s.Still + before); raised != "" || s.Wait == stall.Loader {
			s.Output, s.Raised = lines, cmp.Or(raised, s.Raised)
		}
	}
	return s
}

func (l *loop) look(purpose control.Purpose) {
	w := l.watch.Load()
	if w == nil { // the workers have not been started, or could not be
		l.queue = append(l.queue, control.Looked{Purpose: purpose})
		return
	}
	workers := w.running()
	var followers []*inspect.Follower
	for _, worker := range workers {
		if worker != nil && purpose < control.ForNote {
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
				e.Workers[i] = worker.summary()
			}
		}
		if purpose >= control.ForNCCL {
			e.Evidence = inspect.AskNCCL(slices.Collect(maps.Values(e.Workers)), ras.Limit, purpose == control.ForLastWord)
		}
		if purpose >= control.ForGPUs {
			e.Evidence.Ranks = inspect.Witnesses(slices.Collect(maps.Values(e.Workers)))
		}
		w.looked <- e
	}()
	for _, worker := range workers {
		if worker == nil || purpose == control.Routine || purpose >= control.ForNote || worker.stacks == "" {
			continue
		}
		l.parent.Write("stacks", worker.stacks, func(path string) error {
			<-sampled
			summary, sample := worker.Latest()
			if purpose == control.BeforeStop && len(summary.Stack) == 0 {
				return nil
			}
			return os.WriteFile(path, []byte(words.Printable(sample.Stacks())), 0o600)
		})
	}
}

// status answers --status, on a goroutine of its own. It takes samples of its
// own, so that asking has no bearing on whether the job is judged hung.
func (s *Session) status(ctx context.Context, q status.Query) (ranks []status.Rank) {
	job, w := status.Job{RunID: s.runID, SlurmJob: os.Getenv("SLURM_JOB_ID")}, s.watch.Load()
	if !q.Matches(job) {
		return nil
	}
	known := map[string]stall.Summary{}
	for _, worker := range w.running() {
		if worker != nil {
			summary := worker.summary()
			known[summary.Name], job.Size = summary, w.size
			ranks = append(ranks, status.Rank{Job: job, Summary: stall.Summary{Rank: summary.Rank, PID: worker.pid}})
		}
	}
	if ranks == nil {
		return []status.Rank{{Job: job, Doing: *s.doing.Load(), Summary: stall.Summary{Rank: stall.Rank{Node: s.ID.Node}}}}
	}
	status.Observe(ctx, ranks, q)
	for i := range ranks {
		r, before := &ranks[i], known[ranks[i].Name]
		if r.Still >= status.Window {
			r.Still, r.Raised = max(r.Still, before.Still), cmp.Or(before.Raised, r.Raised)
		}
		if r.NoData >= status.Window && slices.Equal(r.Stack, before.Stack) {
			r.NoData = max(r.NoData, before.NoData)
		}
	}
	return ranks
}

const awaitsOthers = "waiting for all nodes to be ready for an attempt"

// noteDoing keeps what --status is to say while no worker runs.
func (s *Session) noteDoing(action control.Action) {
	switch a := action.(type) {
	case control.Do:
		s.doing.Store(new("running " + string(a.Chore)))
	case control.AskGPUs:
		s.doing.Store(new("asking NVML about the GPUs"))
	case control.Claim:
		s.doing.Store(new(awaitsOthers))
	case control.Spawn:
		s.doing.Store(new("waiting for the attempt to end on the other nodes"))
	case control.Sweep:
		s.doing.Store(new("ending what is left of an attempt"))
	case control.Release:
		s.doing.Store(new("between attempts, or about to end"))
	}
}
