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
		c.stopAll()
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
	if f := v.Failure; found == nil && f.Node != "" && f.tellsOfECC() && len(c.pool.Spare) > len(c.bad) && !c.everywhere(ecc, Evidence{}) {
		found = []Evidence{{f.Node, strings.Join(strings.Fields("GPU "+f.GPU+" had an uncorrectable ECC error, says "+f.Name), " ")}}
	}
	for _, e := range found {
		if !c.everywhere(found, e) {
			c.condemn(Exit{Name: "rankshim", Node: e.Node, Status: StatusOwn, How: "found that " + e.What})
			v.Evidence = append(v.Evidence, e)
		} else if !slices.ContainsFunc(v.Evidence, e.like) {
			v.Evidence = append(v.Evidence, Evidence{What: e.What})
		}
	}
}

func (e Exit) tellsOfECC() bool {
	return says(strings.Join(slices.Concat(e.Stderr, e.Stdout), "\n"), "uncorrectable ecc", "ecc_uncorrectable", "eccuncorrectable")
}

// like leaves out which GPU it is, since a UUID differs on every node.
func (e Evidence) like(other Evidence) bool { return e.fault() == other.fault() }

func (e Evidence) fault() string {
	if rest, named := strings.CutPrefix(e.What, "GPU "); named {
		_, fault, _ := strings.Cut(rest, " ")
		return fault
	}
	return e.What
}

// everywhere is true if several nodes could answer, and the like of e was found on each.
func (c *coordinator) everywhere(found []Evidence, e Evidence) bool {
	spared := func(node string) bool {
		return !slices.ContainsFunc(found, func(f Evidence) bool { return f.Node == node && f.like(e) })
	}
	asked := slices.DeleteFunc(slices.Clone(c.pool.Active), func(node string) bool { return slices.Contains(c.pool.Lost, node) })
	return len(asked) > 1 && !slices.ContainsFunc(asked, spared)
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
