package rendezvous

// The wire format: "RSHM", a 32-bit big-endian length, and that much JSON.
//
// The frame, the greeting (hello, challenge, proof, welcome, denied) and fail
// must stay readable by every version, so that a mismatch can be told by name.

import (
	"bufio"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

const (
	version = 1
	magic   = "RSHM"

	maxNote     = 16 << 10
	maxGreeting = 32 << 10 // from anybody
	maxMessage  = 64 << 20 // from a peer that has been admitted
)

type kind string

const (
	kindHello     kind = "hello"     // member: Hello
	kindChallenge kind = "challenge" // host: Text is a nonce
	kindProof     kind = "proof"     // member: Text proves the secret
	kindWelcome   kind = "welcome"   // host: Text proves the secret, if there is one
	kindDenied    kind = "denied"    // host: the secret is wrong
	kindKnock     kind = "knock"     // to the master port: Text is the job; the answer is welcome
	kindProbe     kind = "probe"     // host asks and member answers: Probe
	kindRelease   kind = "release"   // host asks and rank 0 answers: the master port is free
	kindStart     kind = "start"     // host: Group
	kindFail      kind = "fail"      // either: Failure
	kindTimeout   kind = "timeout"   // member: Text is its timeout, which has passed
	kindData      kind = "data"      // either, after the start: Data
	kindPing      kind = "ping"      // either, after the start
)

type message struct {
	Kind    kind
	Text    string   `json:",omitempty"`
	Hello   *hello   `json:",omitempty"`
	Probe   *probe   `json:",omitempty"`
	Group   *Group   `json:",omitempty"`
	Failure *Failure `json:",omitempty"`
	Data    []byte   `json:",omitempty"`
}

type hello struct {
	Version      int
	Job          string `json:",omitempty"` // see jobTag
	Rank         int
	Size         int `json:",omitempty"`
	Node         string
	Nonce        string   `json:",omitempty"` // also tells one process on two addresses from two processes
	Secret       bool     `json:",omitempty"`
	Stay         bool     `json:",omitempty"`
	SeparateLogs bool     `json:",omitempty"`
	LocalSize    int      `json:",omitempty"`
	MasterAddr   string   `json:",omitempty"` // the user's
	MasterPort   int      `json:",omitempty"` // the user's, or from rank 0 the one it holds
	Hostname     string   `json:",omitempty"` // from rank 0, unless an interface is chosen
	Addrs        []string `json:",omitempty"` // from rank 0
	Note         []byte   `json:",omitempty"`
	Failure      *Failure `json:",omitempty"`
}

type probe struct {
	Addr          string
	Port          int
	Local, Remote string `json:",omitempty"` // the two ends, if it worked
	Error         string `json:",omitempty"`
}

var errStranger = errors.New("another program answers there")

func encode(m message) []byte {
	body, _ := json.Marshal(m) // nothing in a message can fail to marshal
	frame := append(make([]byte, 0, 8+len(body)), magic...)
	return append(binary.BigEndian.AppendUint32(frame, uint32(len(body))), body...)
}

func decode(r io.Reader, limit uint32) (m message, err error) {
	var head [8]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return m, err
	}
	size := binary.BigEndian.Uint32(head[4:])
	if string(head[:4]) != magic || size > limit {
		return m, errStranger
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return m, err
	}
	if json.Unmarshal(body, &m) != nil ||
		m.Kind == kindHello && m.Hello == nil || m.Kind == kindProbe && m.Probe == nil ||
		m.Kind == kindStart && m.Group == nil || m.Kind == kindFail && m.Failure == nil {
		return message{}, errStranger
	}
	return m, nil
}

// A peer is the other end of a connection.
type peer struct {
	conn   *net.TCPConn
	reader *bufio.Reader
	hello  *hello        // on the host: what the member said
	proof  string        // on the host: what to welcome it with
	late   time.Duration // on the host: when it arrived
	gone   bool
	silent time.Duration // in heartbeats, since it was last heard
}

func newPeer(conn net.Conn) *peer {
	return &peer{conn: conn.(*net.TCPConn), reader: bufio.NewReaderSize(conn, 512)}
}

// send ignores errors: the reading side finds a broken connection too.
func (p *peer) send(m message) { p.write(encode(m)) }

func (p *peer) write(frame []byte) {
	if len(frame) > 4096 { // only a long message can block
		_ = p.conn.SetWriteDeadline(time.Now().Add(silenceLimit))
		defer func() { _ = p.conn.SetWriteDeadline(time.Time{}) }()
	}
	if _, err := p.conn.Write(frame); err != nil {
		_ = p.conn.CloseWrite()
	}
}

func (p *peer) close() { _ = p.conn.Close() }

// reset closes without TIME_WAIT, which would keep a trainer off the port.
func (p *peer) reset() {
	_ = p.conn.SetLinger(0)
	p.close()
}

// An event is a message from a peer, or the end of its connection.
type event struct {
	from *peer
	message
	err error
}

// listen turns what p says into events, until done is closed.
func (p *peer) listen(events chan<- event, done <-chan struct{}) {
	for {
		m, err := decode(p.reader, maxMessage)
		select {
		case events <- event{p, m, err}:
		case <-done:
			return
		}
		if err != nil {
			return
		}
	}
}

// jobTag stands for the job on the wire, at a fixed length.
func jobTag(job string) string {
	sum := sha256.Sum256([]byte(job))
	return hex.EncodeToString(sum[:12])
}

// prove shows knowledge of the secret, for one side of one connection.
func prove(secret string, side kind, h *hello, challenge string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(fmt.Appendf(nil, "%s %q %d %q %q", side, h.Job, h.Rank, h.Nonce, challenge))
	return hex.EncodeToString(mac.Sum(nil))
}

func same(a, b string) bool { return hmac.Equal([]byte(a), []byte(b)) }
