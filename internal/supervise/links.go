package supervise

import (
	"cmp"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/rendezvous"
)

// Messages between the tasks, over the rendezvous's connections.

// links are all nil for a job whose rendezvous has failed, which sends nothing.
type links struct {
	toCoordinator, toTasks     *rendezvous.Link // the second on the coordinator's task only
	fromCoordinator, fromTasks <-chan rendezvous.Message
}

func newLinks(group *rendezvous.Group) (l links) {
	if group == nil {
		return l
	}
	l.toCoordinator, l.fromCoordinator = group.ToHost, group.ToHost.Receive()
	l.toCoordinator.AskFirst()
	if group.ToMembers != nil {
		l.toTasks, l.fromTasks = group.ToMembers, group.ToMembers.Receive()
		l.toTasks.AskFirst()
	}
	return l
}

func (l links) giveUp(task int) { cmp.Or(l.toTasks, l.toCoordinator).GiveUp(task) }

// renewLease tells the guard how long it is, at least, until the coordinator may give up
// on this task. It returns when to do so again.
func (l *loop) renewLease() time.Duration {
	switch {
	case l.task.Fenced():
		left := max(l.links.toCoordinator.Lease(), time.Millisecond)
		l.leased = true
		l.parent.Lease(left)
		return max(left/4, 20*time.Millisecond)
	case l.leased:
		l.leased = false
		l.parent.Lease(0)
	}
	return clockTick
}

// close ends both at once, since each waits for the other.
func (l links) close(interrupted <-chan struct{}) {
	var closing sync.WaitGroup
	for _, link := range []*rendezvous.Link{l.toCoordinator, l.toTasks} {
		if link != nil {
			closing.Go(link.Close)
		}
	}
	closed := make(chan struct{})
	go func() { closing.Wait(); close(closed) }()
	select {
	case <-closed:
	case <-interrupted:
	}
}

func (l *loop) send(a control.Send) {
	data, _ := json.Marshal(a.Message)
	switch {
	case l.cfg.Failed != nil:
	case l.Job == nil:
		l.links.toCoordinator.Send(data)
	case a.To == control.Everybody:
		l.links.toTasks.Send(data)
	default:
		l.links.toTasks.SendTo(a.To, data)
	}
}

func (l *loop) messageEvent(m rendezvous.Message) control.Event {
	var message control.Message
	switch {
	case m.Rank == l.cfg.Task: // control delivers these itself
		return control.Tick{}
	case errors.Is(m.Err, rendezvous.ErrQuiet):
		return control.Quiet{Task: m.Rank}
	case errors.Is(m.Err, rendezvous.ErrHeard):
		return control.Heard{Task: m.Rank}
	case errors.Is(m.Err, rendezvous.ErrSilent):
		return control.Lost{Task: m.Rank, Loss: control.Silent}
	case errors.Is(m.Err, rendezvous.ErrDropped):
		return control.Lost{Task: m.Rank, Loss: control.Dropped}
	case m.Err != nil || json.Unmarshal(m.Data, &message) != nil:
		return control.Lost{Task: m.Rank, Loss: control.Closed}
	}
	return control.Received{From: m.Rank, Message: message}
}
