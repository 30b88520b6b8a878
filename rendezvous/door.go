package rendezvous

// A door is a listening port on a shared cluster. Whoever connects gets a
// bounded greeting; only this job's members get further. When the hall is full
// of silent strangers, the oldest is put out, and a member just tries again.

import (
	"container/list"
	"context"
	"crypto/rand"
	"errors"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxStrangers = 1024        // the hall has room for these beside the whole job
	hallTime     = time.Second // a visitor's least time to greet
)

type door struct {
	listener net.Listener
	port     int
	job      string
	secret   string
	room     int
	admit    func(*peer) // nil if the door only answers knocks
	denied   atomic.Int64
	stopped  sync.WaitGroup

	mu   sync.Mutex
	hall list.List // of *visitor, oldest first
}

type visitor struct {
	*peer
	since time.Time
	out   bool
}

func openDoor(addr string, port int, cfg *Config, room int, admit func(*peer)) (*door, error) {
	config := net.ListenConfig{KeepAlive: -1}
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), "tcp", net.JoinHostPort(addr, strconv.Itoa(port)))
	if err != nil {
		return nil, err
	}
	d := &door{
		listener: listener, port: listener.Addr().(*net.TCPAddr).Port,
		job: jobTag(cfg.Job), secret: cfg.Secret, room: room, admit: admit,
	}
	d.stopped.Go(d.accept)
	return d, nil
}

func (d *door) accept() {
	for {
		conn, err := d.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // out of descriptors, for now
			time.Sleep(10 * time.Millisecond)
			continue
		}
		for !d.makeRoom() {
			time.Sleep(time.Millisecond)
		}
		v := &visitor{peer: newPeer(conn), since: time.Now()}
		d.mu.Lock()
		place := d.hall.PushBack(v)
		d.mu.Unlock()
		go func() {
			member := d.greet(v.peer)
			d.mu.Lock()
			d.hall.Remove(place)
			if member = member && !v.out; !member {
				v.reset() // under the lock, so that close finds it closed
			}
			d.mu.Unlock()
			if member {
				d.admit(v.peer)
			}
		}()
	}
}

func (d *door) makeRoom() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.hall.Len() < d.room {
		return true
	}
	if time.Since(d.hall.Front().Value.(*visitor).since) < hallTime {
		return false
	}
	d.putOutOldest()
	return true
}

func (d *door) putOutOldest() {
	v := d.hall.Remove(d.hall.Front()).(*visitor)
	v.out = true
	v.reset()
}

// greet reports whether p is a member.
func (d *door) greet(p *peer) bool {
	m, err := decode(p.reader, maxGreeting)
	if err == nil && m.Kind == kindKnock && m.Text == d.job {
		p.lastly(message{Kind: kindWelcome})
	}
	if err != nil || m.Kind != kindHello || m.Hello.Job != d.job || d.admit == nil {
		return false
	}
	p.hello = m.Hello
	if d.secret == "" && !p.hello.Secret {
		return true
	}
	challenge := rand.Text()
	p.send(message{Kind: kindChallenge, Text: challenge})
	if m, err = decode(p.reader, maxGreeting); err != nil {
		return false
	}
	if !same(m.Text, prove(d.secret, kindProof, p.hello, challenge)) {
		d.denied.Add(1)
		p.lastly(message{Kind: kindDenied})
		return false
	}
	p.proof = prove(d.secret, kindWelcome, p.hello, challenge)
	return true
}

// lastly sends m and lets the other side close first, so that m arrives.
func (p *peer) lastly(m message) {
	p.send(m)
	_, _ = p.reader.ReadByte()
}

// close frees the port at once. It may be called again, and on nil.
func (d *door) close() {
	if d == nil {
		return
	}
	_ = d.listener.Close()
	d.stopped.Wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.hall.Len() > 0 {
		d.putOutOldest()
	}
}
