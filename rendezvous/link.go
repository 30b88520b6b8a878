package rendezvous

import (
	"time"

	"github.com/rankshim/rankshim/internal/sys/transport"
)

const (
	defaultNodeTimeout = 30 * time.Second
	minNodeTimeout     = time.Second
)

// These are the errors of a [Message].
var (
	// ErrSilent means that nothing has come from the rank for [Config.NodeTimeout].
	ErrSilent = transport.ErrSilent
	// ErrDropped means that the rank gave up on this process, which was frozen or cut off.
	ErrDropped = transport.ErrDropped
	// ErrQuiet and ErrHeard come only after [Link.AskFirst]. The rank is still on the link.
	ErrQuiet, ErrHeard = transport.ErrQuiet, transport.ErrHeard
)

// Link is the connections that stay open after a rendezvous. Messages arrive in
// order and exactly once. Its methods may be called from any goroutine.
type Link struct {
	link     *transport.Link
	messages chan Message
}

// Message is something that another rank sent, or the news that it is gone.
type Message struct {
	Rank int
	Node string
	Data []byte
	Err  error // the rank closed its link or died; or see [ErrSilent] and [ErrDropped]
}

func newLink(cfg transport.LinkConfig) *Link {
	l := &Link{link: transport.NewLink(cfg), messages: make(chan Message)}
	go func() {
		defer close(l.messages)
		for d := range l.link.Receive() {
			select {
			case l.messages <- Message{Rank: d.From.Rank, Node: d.From.Node, Data: d.Data, Err: d.Err}:
			case <-l.link.Closing():
			}
		}
	}()
	return l
}

// Send sends data, which must be under 64 MiB, to everybody on the link. It
// copies data and never blocks. Receive tells of those who are gone.
func (l *Link) Send(data []byte) { l.link.Send(data) }

// SendTo is Send for one rank. It does nothing if that rank is not on the link.
func (l *Link) SendTo(rank int, data []byte) { l.link.SendTo(rank, data) }

// AskFirst has the link tell of a silent rank by [ErrQuiet], and keep it until GiveUp is called.
func (l *Link) AskFirst() { l.link.AskFirst() }

// GiveUp drops a quiet rank, unless that has just been heard. [ErrSilent] follows.
func (l *Link) GiveUp(rank int) { l.link.GiveUp(rank) }

// Lease is for [Group.ToHost] with [Config.Replaceable]. A member that stops its work when this
// runs out has stopped within Fence of the moment at which the server finds it silent.
func (l *Link) Lease() time.Duration { return l.link.Lease() }

// Fence is the margin of Lease.
func (l *Link) Fence() time.Duration { return l.link.Fence() }

// Receive returns the link's messages, in the order of their arrival. Close
// closes the channel, and discards what has not been received.
func (l *Link) Receive() <-chan Message { return l.messages }

// Close ends the link, after what was sent has arrived. It waits for a silent
// rank at most until that rank counts as lost. It may be called again.
func (l *Link) Close() {
	l.link.Close()
	for range l.messages { // so that the channel is closed when Close returns
	}
}
