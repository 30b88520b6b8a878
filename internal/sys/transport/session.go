package transport

// A session is the exchange with one peer, and can outlive a connection.
// Messages are numbered, and kept until a ping acknowledges them. They go out on
// every connection that the session has, and the receiver ignores repeats.

import (
	"slices"
	"time"
)

type session struct {
	peer  *Hello
	token string  // empty if the session cannot be resumed
	conns []*Conn // oldest first; several only while a member resumes
	epoch uint64  // the number of the newest connection
	lost  error   // why the session has ended

	sent, received uint64
	unacked        []Message

	quiet   bool          // ErrQuiet is the last news of it
	silent  time.Duration // in ticks, since we heard the peer
	unheard time.Duration // since the peer heard us, by its last ping
}

func (s *session) post(m Message) {
	for _, c := range s.conns {
		c.post(m)
	}
}

func (s *session) send(kind Kind, data []byte) {
	if s.lost != nil {
		return
	}
	s.sent++
	m := Message{Kind: kind, Seq: s.sent, Data: data}
	s.unacked = append(s.unacked, m)
	s.post(m)
}

func (s *session) ping() Message { return Message{Kind: KindPing, Seq: s.received, Silent: s.silent} }

func (s *session) onPing(m Message) {
	s.unheard = m.Silent
	for len(s.unacked) > 0 && s.unacked[0].Seq <= m.Seq {
		s.unacked = dropFirst(s.unacked)
	}
}

// accept reports whether m is the next message, and not a repeat.
func (s *session) accept(m Message) bool {
	if m.Seq != s.received+1 {
		return false
	}
	s.received++
	return true
}

func (s *session) countSilence(tick time.Duration) {
	s.silent += tick
	for _, c := range s.conns {
		if c.socket.heard.Swap(false) {
			s.silent = 0
		}
	}
}

// delivered reports whether the peer has acknowledged all data.
func (s *session) delivered() bool {
	return !slices.ContainsFunc(s.unacked, func(m Message) bool { return m.Kind == KindData })
}

// dropFirst shortens a queue, and lets go of what its first element refers to.
func dropFirst[T Message | Delivery](queue []T) []T {
	clear(queue[:1])
	return queue[1:]
}
