package inspect

import (
	"sync"
	"time"

	"github.com/rankshim/rankshim/internal/hang/stall"
)

// readLimit is how long one worker's sample is waited for.
const readLimit = 500 * time.Millisecond

// A Follower keeps one worker's history. It may be used from several goroutines.
type Follower struct {
	reader *Reader
	began  time.Time

	mu      sync.Mutex
	history stall.History
}

// Follow takes no sample yet.
func Follow(pid int, rank stall.Rank) *Follower {
	return &Follower{reader: NewReader(pid), began: time.Now(), history: stall.History{Rank: rank}}
}

// SampleAll adds a sample to each history. A read that blocks is left behind.
func SampleAll(followers []*Follower, full bool) {
	for _, f := range followers {
		done := make(chan struct{})
		go func() {
			defer close(done)
			sample := f.reader.Sample(!full)
			f.mu.Lock()
			defer f.mu.Unlock()
			f.history.Add(time.Since(f.began), sample)
		}()
		select {
		case <-done:
		case <-time.After(readLimit):
		}
	}
}

// Latest describes the worker as of its last sample.
func (f *Follower) Latest() (stall.Summary, stall.Sample) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.history.Summary(), f.history.Last()
}

// Forget starts the history afresh.
func (f *Follower) Forget() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.history.Reset()
}
