// Package stall tells a hung job from a quiet one, and names the ranks that the
// others wait for. It does no I/O and reads no clock: times are the caller's.
//
// Each node adds samples to a History for each rank. Their summaries go to Judge,
// or to Awaited after a failure. docs/hangs.md states the rule.
package stall

import (
	"slices"
	"time"
)

// A Sample is one look at a worker and its descendants.
type Sample struct {
	// The trainer comes first, even if a wrapper started it. There are none
	// if /proc could not be read.
	Processes []Process
	// The trainer had moved, so only it and its main thread were read.
	Brief bool
}

// A Process holds counts since its start, which include the children it has reaped.
type Process struct {
	PID, Parent int
	Name        string
	CPU         time.Duration
	Kernel      time.Duration // the part of CPU that was spent there
	Memory      int64         // resident bytes
	Bytes       uint64        // read and written
	Stored      uint64        // the part of Bytes that went to or came from storage
	Faults      uint64        // its own page faults
	GPU         bool          // it has loaded a GPU's driver, whose waits spin
	Framework   bool          // it has loaded PyTorch, JAX or the like
	Forked      bool          // and has not called exec since
	Rank        string        // the value of RANK that it was started with, unless it is Forked

	Main     Thread
	Threads  []Thread // the other Python threads, oldest first
	NoStacks string   // why there are none, such as NotPython
}

// NotPython is the reason for no stacks in a process that has no interpreter.
const NotPython = "not Python"

// A Thread has only a stack if its id could not be found.
type Thread struct {
	ID       int
	State    string        // the kernel's letter, such as R, S, D or T
	Call     string        // the system call that it is in, or else its wait channel
	Ran      time.Duration // CPU time, which every wake-up changes; 0 if unknown
	Stack    []Frame       // innermost first
	Globals  uint64        // changes when a module that it is running assigns a variable
	Bytes    uint64        // read and written; known only in a process with a GPU
	Handling string        // the type of the exception that the main thread is handling
}

// A Frame is a call in a Python stack.
type Frame struct {
	File     string `json:"file"`
	Line     int    `json:"line"`
	Function string `json:"function"`
	Counters uint64 `json:"-"` // a hash of its variables and loop iterators
}

// A Rank names a process of the job.
type Rank struct {
	Name   string `json:"name"` // such as "rank 3" or "server 0"
	Role   string `json:"role,omitempty"`
	Index  int    `json:"index"`
	Node   string `json:"node"`
	Serves bool   `json:"serves,omitempty"` // it only answers others, so idling is normal
}

// A Summary is what the judge needs to know of a rank. For a rank that has
// exited with status 0, it is Summary{Rank: rank, Exited: true}.
type Summary struct {
	Rank
	Exited bool    `json:"exited,omitempty"`
	PID    int     `json:"pid,omitempty"`
	State  string  `json:"state,omitempty"`
	CPU    float64 `json:"cpu,omitempty"` // cores, between the last two samples
	Memory int64   `json:"memory,omitempty"`
	GPU    bool    `json:"gpu,omitempty"`

	// For how long, up to the last sample, it has:
	Still   time.Duration `json:"still,omitempty"`   // not moved
	NoData  time.Duration `json:"no_data,omitempty"` // nor moved data, though it may have spun
	Idle    time.Duration `json:"idle,omitempty"`    // nor used the CPU
	Working time.Duration `json:"working,omitempty"` // moved or moved data, outside any collective

	// How long it was still when last seen waiting, which may be in the past.
	Waited time.Duration `json:"waited,omitempty"`

	Wait     Wait     `json:"wait,omitempty"`
	Spins    bool     `json:"spins,omitempty"`    // it uses the CPU inside one native call
	Polls    bool     `json:"polls,omitempty"`    // it sleeps, but keeps waking
	Finished bool     `json:"finished,omitempty"` // its script has ended
	Raised   string   `json:"raised,omitempty"`   // an exception from just before it stopped
	Output   []string `json:"output,omitempty"`   // the end of its stderr, if that may tell why
	Stack    []Frame  `json:"stack,omitempty"`    // the frames that matter, innermost first
	Detail   string   `json:"detail,omitempty"`   // such as "in its loader's process; asleep in read"
	NoStacks string   `json:"no_stacks,omitempty"`

	Children []Summary `json:"children,omitempty"` // the ranks that were started below this worker
	Child    string    `json:"child,omitempty"`    // which of a worker's Children this is, such as "child process 412 (RANK=2)"
}

// A Wait says what a rank is held by.
type Wait string

// With no Wait, a rank runs or is in native code that may or may not wait for others.
const (
	Collective Wait = "collective" // other ranks
	Device     Wait = "device"     // a call that computes or waits for other ranks, such as backward
	Loader     Wait = "loader"     // its data loader
	Child      Wait = "child"      // a process of its own
	Threads    Wait = "threads"    // a thread of its own
	Exit       Wait = "exit"       // its own shutdown
	System     Wait = "system"     // a read, a sleep or the like
	Frozen     Wait = "frozen"     // it is stopped, or in state D
)

// Waiting reports whether the rank is in a call that is known to wait for other ranks.
func (s Summary) Waiting() bool { return s.Wait == Collective || s.Wait == Device }

// ActiveWithin counts an event of so long ago, such as another rank's exit, as this rank's progress.
func (s Summary) ActiveWithin(ago time.Duration) Summary {
	s.NoData, s.Idle, s.Children = min(s.NoData, ago), min(s.Idle, ago), slices.Clone(s.Children)
	for i, child := range s.Children {
		s.Children[i] = child.ActiveWithin(ago)
	}
	return s
}

// stuck reports whether a rank is evidently held by something other than its peers.
func (s Summary) stuck() bool { return s.Wait != "" && !s.Waiting() && s.NoStacks == "" }
