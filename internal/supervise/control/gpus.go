package control

// Broken GPUs. After a failure each task asks NVML, and the verdict waits for the answers.

import (
	"slices"
	"strings"
	"time"

	"github.com/rankshim/rankshim/internal/supervise/policy"
)

// memoryLimit is how long a restart waits for the old workers' GPU memory.
const memoryLimit = 50 * time.Second

// gpusHaveAnswered asks once, unless the job is ending for another reason.
func (c *coordinator) gpusHaveAnswered() bool {
	r := &c.run
	if r.signal.active(c.now) || c.anyLost() && !c.Managed {
		return true
	}
	if !r.gpusAsked {
		r.gpusAsked = true
		c.stopAll()
		c.enter(running)
		for task := range r.tasks {
			r.tasks[task].toldOfGPUs = false // that was before the start
		}
		c.toEach(func(int) Message { return Message{AskGPUs: true} })
	}
	return c.pending == 0
}

func (c *coordinator) heardGPUs(task int, e GPUs) {
	c.run.tasks[task].toldOfGPUs = true
	if e.Fault != "" {
		c.find(policy.GPUFault, e.Fault, Exit{Name: "rankshim", Node: c.Job.Nodes[task], Status: StatusOwn, How: "found that " + e.Fault})
	}
	if e.OtherLost != "" && c.run.gpusAsked { // before a failure, the job may well run beside it
		c.find(policy.OtherGPULost, e.OtherLost, Exit{Node: c.Job.Nodes[task]})
	}
}

func (c *coordinator) nodesThatToldOfGPUs() []string {
	silent := map[string]bool{}
	for task, t := range c.run.tasks {
		if !t.toldOfGPUs && !c.isManager(task) {
			silent[c.Job.Nodes[task]] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(c.Past.Active), func(node string) bool { return silent[node] })
}

// findGPUErrors reads what the ranks have printed.
func (c *coordinator) findGPUErrors(blamed Exit) {
	for _, e := range c.run.endings {
		if e.Exit.tellsOfECC() {
			c.find(policy.ECCError, "", e.Exit)
		}
		if e.Exit.says("unhandled system error", "ncclsystemerror", "nvml") {
			c.find(policy.NCCLError, "", e.Exit)
		}
	}
	if blamed.Node != "" && blamed.tellsOfECC() {
		gpu := strings.TrimSpace("GPU " + blamed.GPU)
		c.find(policy.ECCError, gpu+" had an uncorrectable ECC error, says "+blamed.Name, blamed)
	}
}

func (e Exit) tellsOfECC() bool {
	return e.says("uncorrectable ecc", "ecc_uncorrectable", "eccuncorrectable")
}

func (e Exit) says(phrases ...string) bool {
	return says(strings.Join(slices.Concat(e.Stderr, e.Stdout), "\n"), phrases...)
}

// heardGPUs is the supervisor's side. Its phase says why it has asked.
func (s *supervisor) heardGPUs(e GPUs) {
	s.gpus = e
	switch s.phase {
	case preparing:
		s.report(Message{GPUs: &e})
		s.do(s.claim)
	case running:
		s.report(Message{GPUs: &e})
	default:
		s.cleanup.sweep.start(s.now + 100*time.Millisecond)
	}
}

// awaitsMemory asks again while NVIDIA's driver has yet to free what the old workers held.
func (s *supervisor) awaitsMemory() bool {
	if !s.gpus.Held || s.gpus.Fault != "" || s.next == nil || s.cleanup.signal != 0 {
		return false
	}
	s.freeBy.start(s.now + memoryLimit)
	if s.freeBy.fires(s.now) {
		s.gpus.Held = false
		text := "GPU memory on " + s.Node + " is still in use after " + memoryLimit.String() + "; the job restarts anyway"
		s.report(Message{Warned: &Warned{"GPU memory", text}})
		return false
	}
	s.do(AskGPUs{})
	return true
}
