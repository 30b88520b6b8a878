package control

import (
	"fmt"
	"time"
)

// A supervisor tells the coordinator how each worker has ended, with what bears on the blame.

// How puts a process's end into words.
func (e Exited) How() string {
	how := fmt.Sprintf("exited with status %d", e.Status)
	switch {
	case e.Failed:
		return HowNotStarted + e.Detail
	case e.Signal != "":
		how = "was killed by " + e.Signal
	}
	if e.Detail != "" {
		how += ": " + e.Detail
	}
	return how
}

func (s *supervisor) exited(e Exited) {
	if e.Worker >= len(s.running) || !s.running[e.Worker] {
		return
	}
	end := ending{Age: e.Age, Raised: e.Words.Raised, UsedMPI: e.UsedMPI}
	exit := identify(s.plan.Processes[e.Worker], s.Node).with(e.Status, e.How())
	exit.Signal, exit.GPU, exit.Log = e.Signal, e.GPU, e.Log
	// A KILL that we did not send is a failure of its own, even after our TERM.
	if e.Sent != 0 && (e.Signal != KILL.String() || e.Sent == KILL) {
		end.Kind = stopped
	}
	last, seen := s.watch.last[e.Worker]
	if !ownFault(e.Words.Error) {
		// An abort after a long wait is NCCL's watchdog, even if its words went elsewhere.
		watchdog := e.Signal == "SIGABRT" && !end.Raised && last.Still >= time.Minute && last.Waited >= time.Minute
		end.LostPeer, end.TimedOut = lostPeer(e.Words.Error), timedOut(e.Words.Error+" "+e.Signal) || watchdog
	}
	end.Exit = exit
	if seen && end.secondary() {
		end.Seen = &last
	}
	if end.failed() || end.Raised || end.crashed() {
		end.Exit.Stderr, end.Exit.Stdout = e.Words.Stderr, e.Words.Stdout
	}
	s.ended(e.Worker, end)
}

func (s *supervisor) ended(worker int, end ending) {
	s.running[worker], end.Worker = false, worker
	s.left--
	s.failed = s.failed || end.failed()
	if s.phase == running {
		s.report(Message{Exited: &end})
	}
}
