package transport

// Event is a message from a peer, or the end of its connection.
type Event struct {
	From *Conn
	Message
	Err error
	// New marks the hello or resume of a connection that a Listener hands over.
	// The receiver must close it, or pass it to Inbox.Read.
	New bool
}

// Inbox merges what many connections say, so that one goroutine can own all state.
type Inbox struct {
	events chan Event
	done   chan struct{}
}

// NewInbox returns an inbox that buffers size events.
func NewInbox(size int) *Inbox {
	return &Inbox{events: make(chan Event, size), done: make(chan struct{})}
}

// Events returns the events, in order for each connection.
func (in *Inbox) Events() <-chan Event { return in.events }

// Read turns what c says into events. It returns once c has ended.
func (in *Inbox) Read(c *Conn) {
	for {
		m, err := decode(c.reader, maxMessage)
		select {
		case in.events <- Event{From: c, Message: m, Err: err}:
		case <-in.done:
			return
		}
		if err != nil {
			return
		}
	}
}

// Close resets the new connections that nobody has received. Close the inbox's
// listener first, so that no more come.
func (in *Inbox) Close() {
	close(in.done)
	for len(in.events) > 0 {
		if e := <-in.events; e.New {
			e.From.Reset()
		}
	}
}
