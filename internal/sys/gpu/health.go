package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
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

// Condition is what a check has found.
type Condition struct {
	Fault     string // of one of the GPUs
	OtherLost string // if they are sound, but another GPU of the node is lost
	Held      bool   // more of their memory is in use than at the first check
}

// Check asks about the GPUs. fromNVML says that the entries are NVML's own list.
func (h *Health) Check(entries []string, fromNVML, first bool) (c Condition) {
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
	now, all, err := Read(sought, limit)
	if first {
		h.before, h.took = now, time.Since(began)
	} else if errors.As(err, new(sick)) && slices.ContainsFunc(h.before, func(d Device) bool { return d.Known }) {
		return Condition{Fault: err.Error() + ", though it answered at the start"}
	}
	for i, d := range now {
		if err == nil && listed[i] && !d.Known {
			d.Fault = "is lost: NVML listed it at the start, and no longer does"
		}
		if d.Fault != "" {
			return Condition{Fault: "GPU " + entries[i] + " " + d.Fault}
		}
		c.Held = c.Held || h.before != nil && h.before[i].Known && d.Used > h.before[i].Used+noise
	}
	c.OtherLost = otherLost(all)
	return c
}

// otherLost finds a GPU that cannot be opened. NCCL 2.28 opens all that NVML lists, visible or not, and fails if it cannot.
func otherLost(all []Device) string {
	i := slices.IndexFunc(all, func(d Device) bool { return d.Fault != "" && d.UUID == "" || strings.HasPrefix(d.Fault, "is lost") })
	if i < 0 {
		return ""
	}
	return fmt.Sprintf("GPU %d %s; the job does not use it, but NCCL may not start beside it", all[i].Index, all[i].Fault)
}
