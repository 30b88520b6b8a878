package control

// A supervisor tells the coordinator how each worker has ended.

import (
	"fmt"
	"time"

	"github.com/rankshim/rankshim/internal/hang/stall"
)

// Ending is a process's Exit with what bears on the blame. It is the Event of a worker that has
// ended or could not start. Its supervisor completes it, and sends it to the coordinator.
type Ending struct {
	Worker  int           `json:"worker"` // its position in its task's plan
	Exit    Exit          `json:"exit"`
	Age     time.Duration `json:"age,omitempty"`      // how long ago it ended
	UsedMPI bool          `json:"used_mpi,omitempty"` // a worker of its task has spoken to the launcher's PMI or PMIx
	Sent    Signal        `json:"-"`                  // the last that we sent to stop it, if any
	Words   LastWords     `json:"-"`

	// The supervisor works these out.
	Kind     endingKind     `json:"kind"`
	LostPeer bool           `json:"lost_peer,omitempty"`
	MayBeOwn bool           `json:"may_be_own,omitempty"` // what it lost may not have been a peer
	TimedOut bool           `json:"timed_out,omitempty"`  // in a collective
	Seen     *stall.Summary `json:"seen,omitempty"`       // at the last look, if it only waited
	Raised   bool           `json:"raised,omitempty"`

	// The coordinator adds these.
	at   time.Duration // on its clock
	task int
}

type endingKind int

const (
	byItself   endingKind = iota
	stopped               // after we told it to
	unkillable            // not even then
	cancelled             // a signal came before it was started
	vanished              // with its task
)

// ExitWith is the Exit of a process that ran. signal is what killed it, or "".
func ExitWith(status int, signal string) Exit {
	if signal != "" {
		return Exit{Status: status, Signal: signal, How: "was killed by " + signal}
	}
	return Exit{Status: status, How: fmt.Sprintf("exited with status %d", status)}
}

func (s *supervisor) exited(e Ending) {
	if e.Worker >= len(s.running) || !s.running[e.Worker] {
		return
	}
	e.Exit = e.Exit.of(s.plan.Processes[e.Worker], s.Node)
	e.Raised = e.Words.Raised
	// A KILL that we did not send is a failure of its own, even after our TERM.
	if e.Sent != 0 && (e.Exit.Signal != KILL.String() || e.Sent == KILL) {
		e.Kind = stopped
	}
	last, seen := s.watch.last[e.Worker]
	meaning := e.Words.meaning(e.Exit.Signal, e.wasStopped())
	// An abort after a long wait is NCCL's watchdog, even if its words went elsewhere.
	watchdog := e.Exit.Signal == "SIGABRT" && !e.Raised && last.Still >= time.Minute && last.Waited >= time.Minute
	e.TimedOut = meaning == timeout || watchdog && meaning != ownFault
	e.LostPeer, e.MayBeOwn = meaning == lostPeer || meaning == lostSomething, meaning == lostSomething
	if seen && e.secondary() {
		e.Seen = &last
	}
	if e.failed() || e.Raised || e.crashed() {
		e.Exit.Stderr, e.Exit.Stdout = e.Words.Stderr, e.Words.Stdout
	}
	s.ended(e)
}

func (s *supervisor) ended(end Ending) {
	s.running[end.Worker] = false
	s.left--
	s.failed = s.failed || end.failed()
	if s.phase == running {
		s.report(Message{Exited: &end})
	}
}
