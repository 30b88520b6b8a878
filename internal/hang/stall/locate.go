// Where to point. A main thread that waits for its own loader, child or thread is
// not where the trouble is, so that one's stack is put on top of its own.

package stall

import (
	"slices"
	"strings"
)

const loaderPath = "/torch/utils/data/"

// wait says which blocking library code the trainer is in, if any.
func (p Process) wait() Wait {
	_, wait := blockedAt(p.Main.Stack)
	// The thread that pins a loader's memory can block behind a collective.
	pins := func(t Thread) bool { return len(t.Stack) > 0 && t.Stack[0].Function == "pin_memory" }
	if wait == Loader && p.GPU && slices.ContainsFunc(p.Threads, pins) {
		return Device
	}
	if wait == Device && slices.ContainsFunc(p.Threads, Thread.runsCollectiveForBackward) {
		return Collective
	}
	return wait
}

// runsCollectiveForBackward is true of a thread of autograd's, which Python did not start, in a hook such as FSDP's.
func (t Thread) runsCollectiveForBackward() bool {
	_, wait := blockedAt(t.Stack)
	return wait == Collective && !passesThrough(t.Stack, "/threading.py")
}

func (h *History) locate() (wait Wait, stack []Frame, detail string) {
	p := h.last.trainer()
	wait = p.wait()
	thread, place := p.Main, ""
	stack = shorten(p.Main.Stack)
	if wait == "" {
		wait = heldBy(p)
	}
	if other, name := h.awaited(wait); name != "" && !h.frozen {
		thread, place = other, name
		if own := sinceFork(other.Stack); slices.ContainsFunc(own, Frame.telling) {
			stack = shorten(slices.Concat(own, p.Main.Stack))
		}
	}
	if h.frozen {
		wait = Frozen
	}
	parts := []string{place, thread.activity()}
	if p.NoStacks != "" {
		parts = append(parts, "no stacks: "+p.NoStacks)
	}
	return wait, stack, strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), "; ")
}

// heldBy is for a trainer that is in no blocking library code.
func heldBy(p Process) Wait {
	switch {
	case p.Main.Call == "wait":
		return Child
	case p.NoStacks != "":
		return ""
	case len(p.Main.Stack) == 0:
		return Exit
	case passesThrough(p.Main.Stack, loaderPath):
		return Loader
	}
	// Collectives in native code block in futex or poll, and never in these.
	switch p.Main.Call {
	case "read", "write", "open", "recv", "sleep", "select", "pause", "flock":
		return System
	}
	return ""
}

// awaited returns the thread that the main thread most likely waits for, and its place.
func (h *History) awaited(wait Wait) (thread Thread, place string) {
	switch wait {
	case Loader:
		return h.stuckLoader()
	case Child:
		return h.stuckChild()
	case Threads, Exit:
		return h.stuckThread(wait)
	}
	return Thread{}, ""
}

// stuckLoader passes over idle workers, which are in library code alone.
func (h *History) stuckLoader() (thread Thread, place string) {
	for _, p := range h.last.Processes[1:] {
		own := sinceFork(p.Main.Stack)
		_, idle := blockedAt(own)
		if passesThrough(own, loaderPath) && (p.Main.frozen() || slices.ContainsFunc(own, Frame.telling) || idle == "") {
			return p.Main, "in its loader's process"
		}
	}
	return Thread{}, ""
}

// stuckChild prefers the first process that is in the user's code and does not wait for other ranks,
// then the first that is in the user's code at all, and then the last one started.
func (h *History) stuckChild() (thread Thread, place string) {
	best := 0
	for _, p := range h.last.Processes[1:] {
		if p.Main.State == "Z" || p.PID == h.last.trainer().Parent {
			continue
		}
		fit := 0
		if slices.ContainsFunc(sinceFork(p.Main.Stack), Frame.own) {
			fit = 2
			if wait := p.wait(); wait == Collective || wait == Device || p.GPU && p.Main.State == "R" {
				fit = 1
			}
		}
		if fit > best || best == 0 {
			best, thread, place = fit, p.Main, "in its child process "+p.Name
		}
	}
	return thread, place
}

// stuckThread guesses. A tracker keeps waking, a helper that waits for work is in futex and
// was started early, and a package's thread is less likely than the user's. Any may block an exit.
func (h *History) stuckThread(wait Wait) (thread Thread, place string) {
	p := h.last.trainer()
	entry, _ := blockedAt(p.Main.Stack)
	joins := wait == Exit || p.Main.Stack[entry].Function == "join" || passesThrough(p.Main.Stack, "/concurrent/futures/")
	best := 0
	for _, t := range p.Threads {
		own, quiet := slices.ContainsFunc(t.Stack, Frame.own), !h.awake(t) && !passesThrough(t.Stack, "/queue.py")
		fit := 0
		switch {
		case !own && (!joins || !slices.ContainsFunc(t.Stack, Frame.telling)):
		case quiet && t.Call != "futex" && t.Call != "":
			fit = 3
		case quiet && joins:
			fit = 2
		case wait == Exit:
			fit = 1
		}
		if own && fit > 0 {
			fit += 3
		}
		if fit > 0 && fit >= best {
			best, thread, place = fit, t, "in another thread"
		}
	}
	if best > 0 && wait == Exit {
		place = "in a thread that blocks its exit"
	}
	return thread, place
}

func (t Thread) activity() string {
	in := ""
	if t.Call != "" {
		in = " in " + t.Call
	}
	switch t.State {
	case "R":
		return "running"
	case "S":
		return "asleep" + in
	case "D":
		return "in state D" + strings.Replace(in, " in", ", in", 1)
	case "T":
		return "stopped"
	case "t":
		return "stopped by a debugger"
	}
	return ""
}
