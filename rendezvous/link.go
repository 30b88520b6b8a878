package rendezvous

import (
	"errors"
	"time"

	"github.com/rankshim/rankshim/internal/sys/transport"
	"github.com/rankshim/rankshim/internal/sys/words"
)

const (
	defaultNodeTimeout = 30 * time.Second
	minNodeTimeout     = time.Second
)

// ErrSilent matches, by [errors.Is], the error of a [Message] about a rank that
// stopped answering. That error's text names the [Config.NodeTimeout] in force.
var ErrSilent = errors.New(silence(defaultNodeTimeout).Error())

// ErrDropped is the error of a [Message] about a rank that gave up on this
// process, because this process was frozen or cut off.
var ErrDropped = transport.ErrDropped

// A silence is ErrSilent for another timeout than the default.
type silence time.Duration

func (s silence) Error() string        { return "no word from it for " + words.Span(time.Duration(s)) }
func (s silence) Is(target error) bool { return target == ErrSilent }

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
	silent := ErrSilent
	if cfg.Timeout != defaultNodeTimeout {
		silent = silence(cfg.Timeout)
	}
	go func() {
		defer close(l.messages)
		for d := range l.link.Receive() {
			if d.Err == transport.ErrSilent {
				d.Err = silent
			}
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
