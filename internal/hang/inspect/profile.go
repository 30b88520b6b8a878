package inspect

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rankshim/rankshim/internal/hang/stall"
)

// meanPause is between reads. The pauses are random, or they could keep time with the training steps.
const meanPause = 50 * time.Millisecond

// Profiles samples the main thread of each worker for a length of time, or until ctx ends. A read that blocks leaves its profile empty.
func Profiles(ctx context.Context, pids []int, length time.Duration) []stall.Profile {
	end := time.Now().Add(length)
	results := make([]chan stall.Profile, len(pids))
	for i, pid := range pids {
		results[i] = make(chan stall.Profile, 1)
		go func() { results[i] <- NewReader(pid).profile(ctx, end) }()
	}
	profiles := make([]stall.Profile, len(pids))
	for i, result := range results {
		select {
		case profiles[i] = <-result:
		case <-time.After(max(time.Until(end), 0) + readLimit):
		}
	}
	return profiles
}

func (r *Reader) profile(ctx context.Context, end time.Time) stall.Profile {
	counts := map[stall.Spot]int{}
	for r.readAll(); r.trainer != nil && time.Now().Before(end) && ctx.Err() == nil; time.Sleep(rand.N(2 * meanPause)) {
		if p := r.readTrainer(); len(p.Main.Stack) > 0 {
			spins := p.GPU && p.Main.State == "R" && slices.Equal(p.Main.Stack, r.readTrainer().Main.Stack)
			counts[stall.SpotOf(p, spins)]++
		}
	}
	return stall.NewProfile(counts)
}
