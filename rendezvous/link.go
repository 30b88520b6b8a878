package rendezvous

// After the start. Both ends send heartbeats, and count their own beats in
// place of the clock: a job that is suspended as a whole counts nothing.

import (
	"errors"
	"sync"
	"time"
)

const (
	silenceLimit = 30 * time.Second
	heartbeat    = time.Second
)

// ErrSilent is the error of a [Message] about a rank that stopped answering.
var ErrSilent = errors.New("no word from it for " + silenceLimit.String())

// Link is the open connections of a meeting that stayed.
type Link struct {
	peers    []*peer
	messages chan Message
	closing  chan struct{}
	running  sync.WaitGroup
}

// Message is something that another rank sent, or the news that it is gone.
type Message struct {
	Rank int
	Node string
	Data []byte
	Err  error // the rank closed its link, died, or was silent for 30 seconds
}

func newLink(peers []*peer, events <-chan event, done chan<- struct{}) *Link {
	l := &Link{peers: peers, messages: make(chan Message), closing: make(chan struct{})}
	l.running.Go(func() {
		l.run(events)
		for _, p := range peers {
			_ = p.conn.CloseWrite()
		}
		hangUp(peers, events, true)
		close(done)
	})
	return l
}

// Send sends data to everybody on the link. Receive tells of those who are gone.
func (l *Link) Send(data []byte) { l.broadcast(message{Kind: kindData, Data: data}) }

// Receive returns the link's messages, in the order of their arrival.
func (l *Link) Receive() <-chan Message { return l.messages }

// Close ends the link, after what was sent has arrived. Call it once.
func (l *Link) Close() {
	close(l.closing)
	l.running.Wait()
}

func (l *Link) broadcast(m message) {
	frame := encode(m)
	for _, p := range l.peers {
		p.write(frame)
	}
}

func (l *Link) run(events <-chan event) {
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	var queue []Message // so that a busy reader does not stop the heartbeat
	lose := func(p *peer, err error) {
		p.leave()
		queue = append(queue, Message{Rank: p.hello.Rank, Node: p.hello.Node, Err: err})
	}
	for {
		var out chan<- Message
		var first Message
		if len(queue) > 0 {
			out, first = l.messages, queue[0]
		}
		select {
		case out <- first:
			queue = queue[1:]
		case <-l.closing:
			return
		case <-beat.C:
			l.broadcast(message{Kind: kindPing})
			for _, p := range l.peers {
				if p.silent += heartbeat; p.silent > silenceLimit && !p.gone {
					lose(p, ErrSilent)
				}
			}
		case e := <-events:
			switch e.from.silent = 0; {
			case e.from.gone:
			case e.Kind == kindHello:
				e.from.reset()
			case e.err != nil:
				lose(e.from, errors.New("its connection closed"))
			case e.Kind == kindData:
				queue = append(queue, Message{Rank: e.from.hello.Rank, Node: e.from.hello.Node, Data: e.Data})
			}
		}
	}
}
