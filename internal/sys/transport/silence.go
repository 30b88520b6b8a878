package transport

// When a silent peer is lost, and who decides.

import "time"

// AskFirst has the link deliver [ErrQuiet] where it would lose a silent peer, and leave that to GiveUp.
func (l *Link) AskFirst() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.asks = true
}

// GiveUp loses a quiet peer, unless that has just been heard.
func (l *Link) GiveUp(rank int) {
	select {
	case l.giveUps <- rank:
	case <-l.done:
	}
}

// Lease is for a replaceable member. The server will not find it silent sooner than this from
// now, less [Link.Fence].
func (l *Link) Lease() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.timeLeft(l.sessions[l.cfg.Conns[0].Peer.Rank])
}

// Fence allows for the ticks of both ends, and for killing a process.
func (l *Link) Fence() time.Duration { return 2*l.tick + 150*time.Millisecond }

func (l *Link) timeLeft(s *session) time.Duration {
	left := l.cfg.Timeout + l.resume - s.silent
	if l.cfg.Replaceable && l.cfg.Self != nil { // the server may have stopped hearing us before we stopped hearing it
		left -= s.unheard
	}
	return left
}

func (l *Link) judgeSilence(s *session) {
	switch quiet := l.timeLeft(s) <= 0; {
	case quiet && !l.asks:
		l.lose(s, ErrSilent)
	case quiet && !s.quiet:
		s.quiet, l.queue = true, append(l.queue, Delivery{From: s.peer, Err: ErrQuiet})
	case !quiet && s.quiet:
		s.quiet, l.queue = false, append(l.queue, Delivery{From: s.peer, Err: ErrHeard})
	}
}

func (l *Link) onGiveUp(rank int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s := l.sessions[rank]; s != nil && s.quiet && s.lost == nil {
		l.lose(s, ErrSilent)
	}
}
