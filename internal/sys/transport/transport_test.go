package transport

// Frames and the listener, on loopback. The tests of package rendezvous cover
// links, in virtual time.

import (
	"bytes"
	"cmp"
	"io"
	"strconv"
	"testing"
)

func serve(t *testing.T, admission Admission) (l *Listener, connect func() *Conn) {
	t.Helper()
	admission.Guard, admission.Self = cmp.Or(admission.Guard, &Guard{}), &Hello{Version: Version, Node: "n0"}
	l, err := TCP().Serve("127.0.0.1", 0, admission)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.Close)
	return l, func() *Conn {
		c, err := TCP().Connect(t.Context(), "127.0.0.1:"+strconv.Itoa(l.Port))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(c.Close)
		return c
	}
}

func TestStrangersGetNoAnswer(t *testing.T) {
	_, connect := serve(t, Admission{Job: "ours", MaxPending: 8, Inbox: NewInbox(0)})
	for _, junk := range []string{
		"GET / HTTP/1.1\r\n\r\n", magic + "\xff\xff\xff\xff", magic + "\x00\x00\x00\x02{]",
		string(encode(Message{Kind: KindHello})),
		string(encode(Message{Kind: KindResume})),
		string(encode(Message{Kind: KindResume, Hello: &Hello{Job: "ours"}})),
		string(encode(Message{Kind: KindCheck, Text: "another"})),
		string(encode(Message{Kind: KindFail, Failure: &Failure{Reason: "boo"}})),
		string(encode(Message{Kind: KindHello, Hello: &Hello{Version: 9, Job: "another"}})),
	} {
		c := connect()
		c.enqueue([]byte(junk), nil)
		if reply, _ := io.ReadAll(c.reader); len(reply) > 0 {
			t.Errorf("%q was answered with %q", junk, reply)
		}
	}
}

func TestIdleConnectionsAreEvicted(t *testing.T) {
	_, connect := serve(t, Admission{Job: "ours", MaxPending: 8})
	oldest := connect()
	for range 10 {
		connect()
	}
	if _, err := oldest.reader.ReadByte(); err == nil {
		t.Error("the oldest idle connection was answered, not evicted")
	}
	if err := connect().Check("ours"); err != nil {
		t.Errorf("the job's own check: %v", err)
	}
}

func TestInboxClosesWhatNobodyReceived(t *testing.T) {
	inbox := NewInbox(1)
	l, connect := serve(t, Admission{Job: "ours", MaxPending: 8, Inbox: inbox})
	conns := []*Conn{connect(), connect(), connect()}
	for _, c := range conns {
		c.Send(Message{Kind: KindHello, Hello: &Hello{Job: "ours"}})
	}
	(<-inbox.Events()).From.Reset()
	for len(inbox.events) == 0 {
		_ = connect().Check("ours") // lets the listener get on
	}
	l.Close()
	inbox.Close()
	for i, c := range conns {
		if _, err := c.reader.ReadByte(); err == nil {
			t.Errorf("connection %d was answered", i)
		}
	}
}

// This is what a frozen process finds when it thaws, if its peer has exited.
func TestDroppedIsReadableAfterAReset(t *testing.T) {
	inbox := NewInbox(0)
	_, connect := serve(t, Admission{Job: "ours", MaxPending: 8, Inbox: inbox})
	frozen := connect()
	frozen.Send(Message{Kind: KindHello, Hello: &Hello{Job: "ours"}})
	peer := (<-inbox.Events()).From
	peer.post(Message{Kind: KindDropped})
	CloseAll([]*Conn{peer}, dialTimeout)
	var err error
	for err == nil { // until the reset has come back
		_, err = frozen.socket.Write(encode(Message{Kind: KindPing}))
	}
	if m, err := decode(frozen.reader, maxMessage); m.Kind != KindDropped {
		t.Errorf("read %+v, %v", m, err)
	}
}

func FuzzDecode(f *testing.F) {
	frame := func(m Message) []byte { return append(encode(m), m.Data...) }
	f.Add(frame(Message{Kind: KindHello, Hello: &Hello{Version: 1, Job: "j", Size: 2, Note: []byte("x")}}))
	f.Add(frame(Message{Kind: KindStart, Start: &Start{MasterAddr: "n1"}}))
	f.Add(frame(Message{Kind: KindData, Seq: 1, Data: []byte("\n\xff\n")}))
	f.Add(frame(Message{Kind: KindFail}))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := decode(bytes.NewReader(data), maxGreeting)
		if err != nil {
			return
		}
		again, err := decode(bytes.NewReader(frame(m)), maxMessage)
		if err != nil || !bytes.Equal(frame(again), frame(m)) {
			t.Errorf("%q does not survive: %v", frame(m), err)
		}
	})
}
