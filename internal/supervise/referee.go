package supervise

// The referee, on the meeting's host: it hears from every task and decides.

import (
	"errors"
	"time"

	"github.com/rankshim/rankshim/internal/proc"
	"github.com/rankshim/rankshim/rendezvous"
)

// record is what the referee knows of one task.
type record struct {
	exits    []Exit
	offset   time.Duration // from its clock to ours
	heard    bool
	done     bool
	reported bool
	lost     *Exit
}

func referee(a Attempt) {
	link := a.Group.ToMembers
	defer link.Close()
	tasks := make([]record, a.Tasks)
	var signal string
	var stopping, noTimeout bool
	done, reported := 0, 0
	for reported < a.Tasks && (stopping || done < a.Tasks) {
		m := <-link.Receive()
		r := &tasks[m.Rank]
		n, err := read(m)
		if err != nil {
			r.lost = vanished(m, err, r.exits)
			n = note{Failed: true, Reported: true, Exits: r.exits}
		} else if offset := now() - n.Sent; !r.heard || offset < r.offset {
			r.heard, r.offset = true, offset // the quickest message gives the best estimate
		}
		if n.Running != nil {
			r.exits = n.Running
		}
		if n.Signal != "" {
			signal, noTimeout = n.Signal, noTimeout || n.NoTimeout
		}
		if n.Done && !r.done {
			r.done = true
			done++
		}
		if n.Reported && !r.reported {
			r.reported, r.exits = true, n.Exits
			reported++
		}
		if n.Failed && !stopping {
			stopping = true
			send(link, note{Stop: true, NoTimeout: noTimeout})
		}
	}
	var verdict Verdict
	if stopping {
		verdict = blame(tasks)
		verdict.Signal = signal
		verdict.Restart = a.MayRestart && signal == "" && verdict.restartable
	}
	a.Announce(verdict)
	send(link, note{Verdict: &Verdict{Status: verdict.Status, Restart: verdict.Restart, Failure: verdict.Failure}})
}

// vanished makes a failure of a task that is gone, with all that it ran.
func vanished(m rendezvous.Message, err error, running []Exit) *Exit {
	e := &Exit{Name: "rankshim", Node: m.Node, Status: proc.StatusOwn, At: now(), How: "vanished: " + err.Error()}
	if len(running) > 0 {
		e.Name = nameAll(running)
	}
	if errors.Is(err, rendezvous.ErrSilent) {
		e.At -= 30 * time.Second // when it fell silent
	}
	return e
}

func hostLost(m rendezvous.Message, err error) *Verdict {
	e := vanished(m, err, nil)
	e.Name = "the job's host process"
	return &Verdict{Status: e.Status, Failure: e, HostLost: true}
}
