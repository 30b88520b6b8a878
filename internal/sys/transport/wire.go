// Package transport carries messages between the members of a job and its
// rendezvous server: frames, the handshake, heartbeats and a send queue per peer.
// It reaches the network only through a [Network].
//
// A frame is "RSHM", a 32-bit big-endian length, and that much JSON. In a data
// frame, a newline and the raw data follow the JSON, and count in the length.
//
// The frame, the handshake (hello, challenge, proof, welcome, denied) and fail
// must stay readable by every version, so that a mismatch can be told by name.
package transport

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"time"
)

// Version is the protocol's version. Raise it with any change to a message, or to
// what the layers above put into one; TestMessagesChangeOnlyWithTheVersion insists.
const Version = 4

const (
	magic = "RSHM"

	maxGreeting = 32 << 10 // from anybody
	maxMessage  = 64 << 20 // from a peer that has been admitted
)

// ErrStranger means that the other end does not speak for this job.
var ErrStranger = errors.New("another program answers there")

// Kind is the type of a [Message].
type Kind string

// Each kind's comment says who sends it, and which fields it uses.
const (
	KindHello     Kind = "hello"     // member: Hello
	KindChallenge Kind = "challenge" // server: By; Text is a nonce; Proof, from a daemon
	KindProof     Kind = "proof"     // member: Proof
	KindWelcome   Kind = "welcome"   // server: Hello; Proof, of a secret
	KindDenied    Kind = "denied"    // either: Text says why
	KindCheck     Kind = "check"     // to the master port: Text is the job; the answer is welcome

	KindProbe   Kind = "probe"   // server asks and member answers: Probe
	KindRelease Kind = "release" // server asks and rank 0 answers: the master port is free
	KindStart   Kind = "start"   // server: Start
	KindFail    Kind = "fail"    // either: Failure
	KindTimeout Kind = "timeout" // member: Text is its timeout, which has passed

	KindData    Kind = "data"    // either: Seq, Data
	KindClose   Kind = "close"   // either: Seq; the sender's last message
	KindPing    Kind = "ping"    // either: Seq is the last one received; Silent
	KindDropped Kind = "dropped" // either: the sender has given up on the receiver
	KindResume  Kind = "resume"  // member: Hello has job and rank; Text is the token; Seq numbers the connection
)

// Message is the content of a frame.
type Message struct {
	Kind    Kind          `json:"Kind"`
	Text    string        `json:"Text,omitempty"`
	By      Voucher       `json:"By,omitempty"`
	Proof   string        `json:"Proof,omitempty"`
	Hello   *Hello        `json:"Hello,omitempty"`
	Probe   *Probe        `json:"Probe,omitempty"`
	Start   *Start        `json:"Start,omitempty"`
	Failure *Failure      `json:"Failure,omitempty"`
	Seq     uint64        `json:"Seq,omitempty"`
	Silent  time.Duration `json:"Silent,omitempty"` // how long the sender has not heard the receiver
	Data    []byte        `json:"-"`
}

// Hello describes a member. The server's has only version, rank and node.
type Hello struct {
	Version      int      `json:"Version"`
	Job          string   `json:"Job,omitempty"` // see JobTag
	Rank         int      `json:"Rank"`
	Size         int      `json:"Size,omitempty"`
	Node         string   `json:"Node"`
	Nonce        string   `json:"Nonce,omitempty"`  // also tells one process on two addresses from two processes
	Demand       Voucher  `json:"Demand,omitempty"` // see Guard
	AsksKernel   bool     `json:"AsksKernel,omitempty"`
	Stay         bool     `json:"Stay,omitempty"`
	SeparateLogs bool     `json:"SeparateLogs,omitempty"`
	LocalSize    int      `json:"LocalSize,omitempty"`
	MasterAddr   string   `json:"MasterAddr,omitempty"` // the user's
	MasterPort   int      `json:"MasterPort,omitempty"` // the user's, or from rank 0 the one it holds
	Hostname     string   `json:"Hostname,omitempty"`   // from rank 0, unless an interface is chosen
	Addrs        []string `json:"Addrs,omitempty"`      // from rank 0
	Note         []byte   `json:"Note,omitempty"`
	Failure      *Failure `json:"Failure,omitempty"`
}

// Probe asks a member to dial a candidate master address, and carries the result.
type Probe struct {
	Addr   string `json:"Addr"`
	Port   int    `json:"Port"`
	Local  string `json:"Local,omitempty"` // the two ends, if it worked
	Remote string `json:"Remote,omitempty"`
	Error  string `json:"Error,omitempty"`
}

// Start is the outcome of a rendezvous for one member.
type Start struct {
	LocalRank   int           `json:"LocalRank"`
	LocalSize   int           `json:"LocalSize"`
	NodeRank    int           `json:"NodeRank"`
	NodeCount   int           `json:"NodeCount"`
	MasterAddr  string        `json:"MasterAddr"`
	MasterPort  int           `json:"MasterPort"`
	Addr        string        `json:"Addr"`
	Reply       []byte        `json:"Reply"`
	NodeTimeout time.Duration `json:"NodeTimeout,omitempty"` // if the connection stays
	Token       string        `json:"Token,omitempty"`       // if the session can be resumed
}

// Failure is why a job does not start.
type Failure struct {
	Reason   string `json:"Reason"`
	Status   int    `json:"Status"`
	Reported bool   `json:"Reported"`
}

// encode returns m's frame without m.Data, which a broadcast shares among peers.
func encode(m Message) []byte {
	body, _ := json.Marshal(m) // nothing in a message can fail to marshal
	if m.Kind == KindData {
		body = append(body, '\n')
	}
	frame := append(make([]byte, 0, 8+len(body)), magic...)
	return append(binary.BigEndian.AppendUint32(frame, uint32(len(body)+len(m.Data))), body...)
}

func decode(r io.Reader, limit uint32) (m Message, err error) {
	var head [8]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return m, err
	}
	size := binary.BigEndian.Uint32(head[4:])
	if string(head[:4]) != magic || size > limit {
		return m, ErrStranger
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return m, err
	}
	text, data, _ := bytes.Cut(body, []byte{'\n'})
	if json.Unmarshal(text, &m) != nil || !m.complete() {
		return Message{}, ErrStranger
	}
	if m.Kind == KindData && len(data) > 0 {
		m.Data = data
	}
	return m, nil
}

func (m *Message) complete() bool {
	switch m.Kind {
	case KindHello, KindWelcome, KindResume:
		return m.Hello != nil
	case KindProbe:
		return m.Probe != nil
	case KindStart:
		return m.Start != nil
	case KindFail:
		return m.Failure != nil
	}
	return true
}
