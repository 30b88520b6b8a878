package gpu

import (
	"cmp"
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
// fromNVML says that the entries are NVML's own list.
func (h *Health) Check(entries []string, fromNVML, first bool) (fault string, held bool) {
	const noise = 128 << 20 // less than any CUDA context
	h.mu.Lock()
	defer h.mu.Unlock()
	limit := (10*time.Second + 2*h.took).Truncate(time.Second) // with its workers gone, the driver is cold again
	if first {
		limit = coldStart
	}
	// When a GPU drops out, those after it move up. So go by UUID where that is known.
	sought, listed := slices.Clone(entries), make([]bool, len(entries))
	for i := range entries {
		listed[i] = fromNVML
		if h.before != nil && h.before[i].Known {
			sought[i], listed[i] = cmp.Or(h.before[i].UUID, entries[i]), true
		}
	}
	began := time.Now()
	now, err := Read(sought, limit)
	if first {
		h.before, h.took = now, time.Since(began)
	} else if errors.As(err, new(sick)) && slices.ContainsFunc(h.before, func(d Device) bool { return d.Known }) {
		return err.Error() + ", though it answered at the start", false
	}
	for i, d := range now {
		if err == nil && listed[i] && !d.Known {
			d.Fault = "is lost: NVML listed it at the start, and no longer does"
		}
		if d.Fault != "" {
			return "GPU " + entries[i] + " " + d.Fault, false
		}
		held = held || h.before != nil && h.before[i].Known && d.Used > h.before[i].Used+noise
	}
	return "", held
}
