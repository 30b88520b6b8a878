package control

// Children that are still writing when their workers have succeeded. Each gets the grace
// period, since a small file may matter too. If one is cut short then, its rate over that time
// says what it was: `nvidia-smi -l 1 >log` writes 6 KiB a second for eight GPUs, and the
// success stands; the copy of a checkpoint writes far more, and the job fails.

import (
	"maps"
	"slices"
	"time"
)

const (
	// watchForWriter is how long leftovers are watched before they count as idle.
	watchForWriter = time.Second
	// copyRate is the least bytes a second of a copy. At this rate 1 GiB would take nine hours.
	copyRate = 32 << 10
)

type writing struct {
	// writers has each orphan by itself, so that a copy which has ended does not count against a monitor.
	writers map[int]written
	last    written // even if it has ended
}

// written is a Writer's sum over all sweeps.
type written struct {
	Writer
	at time.Duration // of the last write
}

func (w written) recent(now time.Duration) bool { return w.Name != "" && now-w.at < Patience }

func (w *writing) noteWriters(swept map[int]Writer, now time.Duration) {
	sums := map[int]written{}
	for _, orphan := range slices.Sorted(maps.Keys(swept)) {
		sum := w.writers[orphan]
		if news := swept[orphan]; news.Name != "" {
			sum.Name, sum.at = news.Name, now
			sum.Bytes += news.Bytes
			w.last = sum
		}
		sums[orphan] = sum
	}
	w.writers = sums
}

// mayBeWriting is false once the leftovers have been idle for a while, and for workers that we had to stop.
func (s *supervisor) mayBeWriting() bool {
	c := &s.cleanup
	if s.status != 0 && s.level != await {
		return false
	}
	if c.last.Name == "" {
		return s.now-c.began < watchForWriter
	}
	return c.last.recent(s.now)
}

// judgeWriters is for the moment when the leftovers of a success are stopped.
func (s *supervisor) judgeWriters() {
	c := &s.cleanup
	var fastest written
	for _, orphan := range slices.Sorted(maps.Keys(c.writers)) {
		if w := c.writers[orphan]; w.recent(s.now) && w.Bytes >= fastest.Bytes {
			fastest = w
		}
	}
	switch {
	case fastest.Name == "":
	case float64(fastest.Bytes) < copyRate*(s.now-c.began).Seconds():
		s.do(Notice{Kind: MonitorStopped, Who: fastest.Name})
	default:
		s.spoiled = "a worker's child on " + s.Node + " (" + fastest.Name + ") was stopped while it was still writing; " +
			"have the trainer wait for that child or end it, or raise --grace"
	}
}
