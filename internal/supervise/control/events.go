package control

// What a task is told, and what it asks to have done.

import (
	"time"

	"github.com/rankshim/rankshim/internal/hang/stall"
	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/internal/supervise/policy"
)

// Event is something that has happened to a task.
type Event interface{ event() }

type (
	// Tick says only that time has passed.
	Tick struct{}
	// Thawed says that this process did not run for a while.
	Thawed struct{}
	// Received is a message from another task.
	Received struct {
		From    int
		Message Message
	}
	// Quiet says that another task has been silent for the node timeout. It is lost only after GiveUp.
	Quiet struct{ Task int }
	// Heard says that a quiet task is back.
	Heard struct{ Task int }
	// Lost says that the connection to another task is gone for good.
	Lost struct {
		Task int
		Loss Loss
	}
	// Signalled is a signal from outside.
	Signalled struct{ Signal Signal }
	// Claimed answers Claim.
	Claimed struct {
		Ports
		Err string
	}
	// Did answers Do. How is empty after a success.
	Did struct {
		How     string              `json:"how,omitempty"`
		Output  []string            `json:"output,omitempty"`
		Matches []policy.Checkpoint `json:"matches,omitempty"`
		Signal  Signal              `json:"-"` // one from outside, if it seems to have died of that
	}
	// GPUs answers AskGPUs.
	GPUs struct {
		Fault     string `json:"fault,omitempty"`      // such as "GPU 1 is lost"
		OtherLost string `json:"other_lost,omitempty"` // the like, of a GPU that the job does not use
		Held      bool   `json:"held,omitempty"`       // more memory is in use than before the first attempt
	}
	// Witnessed answers Witness.
	Witnessed struct {
		Signal Signal
		ByAll  bool
	}
	// Reviewed answers Review.
	Reviewed struct {
		Matches []policy.Checkpoint
		OK      bool
	}
	// Requeued answers Requeue.
	Requeued struct {
		Done bool
		Text string
	}
	// Looked answers Look.
	Looked struct {
		Purpose  Purpose
		Workers  map[int]stall.Summary // those that run, by position
		Evidence stall.Evidence
		UsedMPI  bool
	}
	// Swept answers Sweep.
	Swept struct {
		Leftovers  bool           // some of the workers' descendants are still there
		Filters    bool           // some of those read a pipe, and should end by themselves
		Saving     bool           // some handle the outside signal that killed their worker
		Writers    map[int]Writer // by the pid of each orphan
		Output     int            // once there are none: 0 if all is written, and else a number that changes while it is
		Unwritten  bool           // some of that is for stdout
		LostOutput string         // why stdout has not taken something, at any time in the job
	}
	// Warned is a warning that other tasks probably have too. The first of each
	// topic is printed.
	Warned struct {
		Topic string `json:"topic"`
		Text  string `json:"text"`
	}
	// Saved answers Save.
	Saved struct {
		Save
		Taken bool // another task had ended the job
	}
)

// Writer is what an orphan and its descendants have written to files since the last sweep.
type Writer struct {
	Name  string // such as "cp"; empty if they have written nothing
	Bytes int64
}

// Loss is how a connection ended.
type Loss int

// The kinds of loss. A later one says more about the cause.
const (
	Closed  Loss = iota // the other process has ended
	Silent              // nothing came from it for the node timeout
	Dropped             // it heard nothing from us for that long
)

// LastWords is the end of a worker's output.
type LastWords struct {
	Stderr, Stdout []string // to quote
	Error          string   // the part that is most likely to tell why it ended
	Raised         bool     // that part is a recent Python traceback
	Frames         []string // of that traceback, each with its source; the innermost is last
	Threw          bool     // that part ends with a C++ exception
	Abort          string   // what it said as it aborted, if it did
}

// Action is something for the caller to do. None may block.
type Action interface{ action() }

// Everybody, as Send.To, is all other tasks.
const Everybody = -1

type (
	// Send sends a message to another task.
	Send struct {
		To      int
		Message Message
	}
	// GiveUp ends the connection to a quiet task. Lost follows, unless it has just been heard.
	GiveUp struct{ Task int }
	// Do does a chore, until it ends or until Sweep.
	Do struct{ Chore Chore }
	// AskGPUs asks NVML, within a deadline. First marks the answer that later ones are compared with.
	AskGPUs struct{ First bool }
	// Review searches for checkpoints, before a requeue.
	Review struct{}
	// Requeue asks Slurm for that, unless the job has been cancelled or requeued.
	Requeue struct {
		AfterTERM bool
		Warned    time.Duration    // at most so long ago
		Remember  *policy.Resuming // for the next launch, if set
	}
	// Claim claims an attempt's ports.
	Claim struct {
		Master  bool // false for a step's first attempt, which has the rendezvous's
		Attempt Attempt
		Plan    roster.TaskPlan
	}
	// Spawn starts the workers.
	Spawn struct{ Start }
	// Exec ends the task's part: it is to become its worker.
	Exec struct{ Start }
	// Witness asks whether an outside signal went to every process of the task.
	Witness struct{ Signal Signal }
	// Forward passes an outside signal on.
	Forward struct {
		Signal Signal
		To     Scope
	}
	// Stop signals the process groups of the running workers.
	Stop struct{ Signal Signal }
	// Look samples the running workers. After a suspension, it starts afresh.
	Look struct{ Purpose Purpose }
	// Sweep looks for leftovers, and sends Signal, if set, to those that have not had it.
	Sweep struct{ Signal Signal }
	// Abandon gives up on the processes that have outlived KILL.
	Abandon struct{}
	// Release ends an attempt: its ports, descriptors and unwritten output go.
	Release struct{}
	// Tell prints a verdict.
	Tell struct {
		Attempt Attempt
		Verdict Verdict
	}
	// Save writes a verdict under --log-dir, unless another task has.
	Save struct {
		Attempt Attempt
		Verdict Verdict
		Amends  bool // it takes the place of this task's own verdict of success
	}
	// Notice is anything else to print.
	Notice struct {
		Kind   NoticeKind `json:"kind"`
		Chore  Chore      `json:"chore,omitempty"`
		Who    string     `json:"who,omitempty"`
		Ended  string     `json:"ended,omitempty"`
		Signal Signal     `json:"signal,omitempty"`
		Text   string     `json:"text,omitempty"`
	}
	// Finish ends the task.
	Finish struct {
		Status     int
		CancelStep bool
		Requeueing bool // the job was warned, and may run again
		Relaunch   *Relaunch
	}
)

// Scope says who gets a signal.
type Scope int

// The scopes of Forward.
const (
	Nobody   Scope = iota // all have had it, the workers' children too
	Handlers              // the first program below each worker that handles it; wrappers are spared
	Trainers              // those, and their wrappers too
	Groups                // each worker's process group
)

// Purpose says how hard to look, and whether to save the stacks under --log-dir.
type Purpose int

// The purposes of a Look.
const (
	Routine    Purpose = iota
	BeforeStop         // one sample; save any Python stacks
	ForBlame           // a few samples, to see who moves; save all
	ForRecord          // one sample; save all
	// The coordinator waits for the answers to these.
	ForNote     // no sample
	ForGPUs     // ask NVML
	ForNCCL     // and NCCL, unless that could crash it
	ForLastWord // and any NCCL, since the job is about to be ended
)

// Start is what the workers of an attempt need to be started.
type Start struct {
	Attempt Attempt
	Plan    roster.TaskPlan
	Ports
	Checkpoint string
}

// NoticeKind says what a Notice is about.
type NoticeKind int

// The notices, and the fields that each has.
const (
	Warning           NoticeKind = iota // Text
	Trouble                             // Text; output is being lost
	AwaitingWorkers                     // Who, Ended, Signal
	AwaitingLeftovers                   // Signal
	Unkillable                          // Who; empty for leftovers
	Hung                                // Text
	MovesAgain
	Awaited       // Text
	AwaitingChore // Chore, Who; Text is for how long
	Resuming      // Text is the checkpoint, if there is one
	PassingOver   // Text is the checkpoint
	Requeueing    // Text
	AwaitingQuiet // Who
	HeardAgain
	AwaitingWriter // Who
	FilterStopped
	OutputDiscarded
	MonitorStopped // Who
)

func (Tick) event()      {}
func (Thawed) event()    {}
func (Received) event()  {}
func (Quiet) event()     {}
func (Heard) event()     {}
func (Lost) event()      {}
func (Signalled) event() {}
func (Claimed) event()   {}
func (Witnessed) event() {}
func (Ending) event()    {}
func (Looked) event()    {}
func (Did) event()       {}
func (GPUs) event()      {}
func (Reviewed) event()  {}
func (Requeued) event()  {}
func (Swept) event()     {}
func (Saved) event()     {}
func (Warned) event()    {}

func (Send) action()    {}
func (GiveUp) action()  {}
func (Claim) action()   {}
func (Spawn) action()   {}
func (Exec) action()    {}
func (Forward) action() {}
func (Stop) action()    {}
func (Look) action()    {}
func (Do) action()      {}
func (AskGPUs) action() {}
func (Witness) action() {}
func (Review) action()  {}
func (Requeue) action() {}
func (Record) action()  {}
func (Sweep) action()   {}
func (Abandon) action() {}
func (Release) action() {}
func (Tell) action()    {}
func (Save) action()    {}
func (Notice) action()  {}
func (Finish) action()  {}
