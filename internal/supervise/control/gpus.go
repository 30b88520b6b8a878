package control

// Broken GPUs. After a failure each task asks its driver, and the verdict waits for the answers.

import (
	"slices"
	"strings"
	"time"
)

// memoryLimit is how long a restart waits for the old workers' GPU memory.
const memoryLimit = 50 * time.Second

// gpusHaveAnswered asks once, unless the job is ending for another reason.
func (c *coordinator) gpusHaveAnswered() bool {
	r := &c.run
	if r.signal.active(c.now) || c.anyLost() && c.Pool == nil {
		return true
	}
	if !r.gpusAsked {
		r.gpusAsked = true
		c.enter(running)
		c.toEach(func(int) Message { return Message{AskGPUs: true} })
	}
	return c.pending == 0
}

func (c *coordinator) condemnGPUs(v *Verdict) {
	var found, ecc []Evidence
	for task, t := range c.run.tasks {
		if e := (Evidence{c.Job.Nodes[task], t.gpuFault}); e.What != "" && !slices.Contains(found, e) {
			found = append(found, e)
		}
	}
	for _, e := range c.run.endings {
		if e.Exit.tellsOfECC() {
			ecc = append(ecc, Evidence{Node: e.Exit.Node})
		}
	}
	// The GPU may have recovered from this, so it is only worth a spare that is free.
	if f := v.Failure; found == nil && f.Node != "" && f.tellsOfECC() && len(c.pool.Spare) > len(c.bad) && !c.everywhere(ecc, "") {
		found = []Evidence{{f.Node, strings.Join(strings.Fields("GPU "+f.GPU+" had an uncorrectable ECC error, says "+f.Name), " ")}}
	}
	for _, e := range found {
		if c.everywhere(found, e.What) {
			e.Node = ""
		} else {
			c.condemn(Exit{Name: "rankshim", Node: e.Node, Status: StatusOwn, How: "found that " + e.What})
		}
		if !slices.Contains(v.Evidence, e) {
			v.Evidence = append(v.Evidence, e)
		}
	}
}

func (e Exit) tellsOfECC() bool {
	return says(strings.Join(slices.Concat(e.Stderr, e.Stdout), "\n"), "uncorrectable ecc", "ecc_uncorrectable", "eccuncorrectable")
}

// everywhere is true if the job has several nodes, and what was found on each.
func (c *coordinator) everywhere(found []Evidence, what string) bool {
	return len(c.pool.Active) > 1 && !slices.ContainsFunc(c.pool.Active, func(node string) bool { return !slices.Contains(found, Evidence{node, what}) })
}

// heardGPUs is the supervisor's side. Its phase says why it has asked.
func (s *supervisor) heardGPUs(e GPUs) {
	switch s.gpus = e; s.phase {
	case preparing:
		s.do(s.claim)
	case running:
		s.report(Message{GPUs: &e})
	default:
		s.cleanup.sweep.start(s.now + 100*time.Millisecond)
	}
}

// awaitsMemory asks again while a driver has yet to free what the old workers held.
func (s *supervisor) awaitsMemory() bool {
	if !s.gpus.Held || s.gpus.Fault != "" || s.next == nil || s.cleanup.signal != 0 {
		return false
	}
	if s.freeBy.start(s.now + memoryLimit); s.freeBy.fires(s.now) {
		s.gpus.Held = false
		s.report(Message{Warned: &Warned{"GPU memory", "GPU memory on " + s.Node + " is still in use after " + memoryLimit.String() + "; the job restarts anyway"}})
		return false
	}
	s.do(AskGPUs{})
	return true
}
