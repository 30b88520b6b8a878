// The moment of a failure. A rank that reports a timeout only waited, but a
// survivor may be a victim too: one whose own timeout has just fired is no longer
// in the collective. So a survivor is named only if it was away while others waited.

package stall

import (
	"slices"
	"time"
)

const (
	glance   = 100 * time.Millisecond // the least stillness that means anything
	longWait = time.Second
)

// Awaited says which survivors the others were waiting for. failed holds the ranks
// that died of a collective's timeout or a lost peer: their last summaries, or
// just their Rank. timedOut says that one of them reported a timeout; without
// that, the job may have been healthy until now. With no suspects the State is Healthy.
func Awaited(survivors, failed []Summary, timedOut bool) Verdict {
	survivors, failed = Expand(survivors), Expand(failed)
	var waited time.Duration
	v := Verdict{State: Healthy, Waiters: len(failed)}
	// An exit takes seconds, so a failed rank's wait may have ended some samples ago.
	for _, s := range slices.Concat(failed, filter(survivors, Summary.Waiting)) {
		waited = max(waited, s.Waited)
	}
	if len(failed) > 0 && (timedOut || waited >= longWait) {
		v.Suspects = absent(survivors, failed, waited)
	}
	if len(v.Suspects) > 0 {
		v.State, v.For = Hung, waited
	}
	v.Groups = group(survivors, v.Suspects)
	return v
}

func absent(survivors []Summary, failed []Summary, waited time.Duration) []Summary {
	enough, known := max(glance, waited/2), waited >= longWait
	frozen := filter(survivors, func(s Summary) bool { return s.Wait == Frozen && s.Still >= enough })
	if len(frozen) > 0 {
		return frozen
	}
	away := filter(survivors, func(s Summary) bool {
		victim := s.Waiting() || s.GPU && s.Spins || s.Waited >= max(longWait, enough) && max(s.Still, s.Working) < s.Waited
		return !victim && !s.Serves && !s.Exited && s.NoStacks == ""
	})
	// Victims exit too, so a shutdown counts only if it has lasted.
	stuck := filter(away, func(s Summary) bool {
		return s.stuck() && s.Still >= enough && (s.Wait != Exit || known && s.Idle >= waited)
	})
	if len(stuck) > 0 {
		if known || onePlace(stuck) {
			return stuck
		}
		return nil
	}
	if !known {
		return nil
	}
	// A victim raises only at the end of the wait.
	if raised := filter(survivors, func(s Summary) bool { return s.raised() && s.Still >= enough }); raised != nil && !failed[0].raised() {
		return raised
	}
	late := filter(away, func(s Summary) bool { return s.Wait != Exit && max(s.Idle, s.Working) >= enough })
	if 2*len(late) > len(survivors)+len(failed) || len(late) > 1 && !onePlace(late) {
		return nil
	}
	return late
}
