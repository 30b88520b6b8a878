package gpu

import (
	"errors"
	"slices"
	"sync"
	"time"
)

// sick is an error of the driver's own, and not of our way to it.
type sick struct{ error }

// Health compares some GPUs with how they were before any trainer ran.
type Health struct {
	mu     sync.Mutex
	before []Device
	took   time.Duration
}

// Check says what is wrong with the GPUs, and whether more of their memory is in use than at the first check.
func (h *Health) Check(entries []string, first bool) (fault string, held bool) {
	const noise = 128 << 20 // less than any CUDA context
	h.mu.Lock()
	defer h.mu.Unlock()
	began := time.Now()
	if first {
		h.before, _ = Read(entries, coldStart)
		h.took = time.Since(began)
		return "", false
	}
	now, err := Read(entries, (10*time.Second + 2*h.took).Truncate(time.Second)) // with its workers gone, the driver is cold again
	if errors.As(err, new(sick)) && slices.ContainsFunc(h.before, func(d Device) bool { return d.Known }) {
		return err.Error() + ", though it answered at the start", false
	}
	for i, d := range now {
		if d.Fault != "" {
			return "GPU " + entries[i] + " " + d.Fault, false
		}
		held = held || h.before != nil && h.before[i].Known && d.Used > h.before[i].Used+noise
	}
	return "", held
}
