// Where to point. A main thread that waits for its own loader, child or thread is
// not where the trouble is, so that one's stack is put on top of its own.

package stall

import (
	"slices"
	"strings"
)

const loaderPath = "/torch/utils/data/"

func (h *History) locate() (wait Wait, stack []Frame, detail string) {
	p := h.last.trainer()
	_, wait = blockedAt(p.Main.Stack)
	thread, place := p.Main, ""
	stack = shorten(p.Main.Stack)
	if wait == "" {
		wait = heldBy(p)
	}
	if other, name := h.awaited(wait); name != "" && !h.frozen {
		thread, place = other, name
		if own := sinceFork(other.Stack); innermostOwn(own) >= 0 {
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
		if passesThrough(own, loaderPath) && (p.Main.frozen() || innermostOwn(own) >= 0 || idle == "") {
			return p.Main, "in its loader's process"
		}
	}
	return Thread{}, ""
}

// stuckChild prefers a process that is in the user's code, and then the last one started.
func (h *History) stuckChild() (thread Thread, place string) {
	for _, p := range h.last.Processes[1:] {
		if p.Main.State == "Z" || p.PID == h.last.trainer().Parent {
			continue
		}
		thread, place = p.Main, "in its child process "+p.Name
		if innermostOwn(sinceFork(p.Main.Stack)) >= 0 {
			break
		}
	}
	return thread, place
}

// stuckThread guesses among the threads in the user's code. A tracker keeps
// waking, and a helper that waits for work is in futex and was started early.
func (h *History) stuckThread(wait Wait) (thread Thread, place string) {
	p := h.last.trainer()
	entry, _ := blockedAt(p.Main.Stack)
	joins := wait == Exit || p.Main.Stack[entry].Function == "join" || passesThrough(p.Main.Stack, "/concurrent/futures/")
	best := 0
	for _, t := range p.Threads {
		awake := h.woke[t.ID] > h.moved+(h.at-h.moved)/2
		fit := 0
		switch {
		case innermostOwn(t.Stack) < 0 || passesThrough(t.Stack, "/queue.py"):
		case awake && wait == Exit:
			fit = 1
		case !awake && t.Call != "futex" && t.Call != "":
			fit = 3
		case !awake && joins:
			fit = 2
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
