package rendezvous

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"
)

// A meeting is a job on loopback, hosted by its last rank.
type meeting struct {
	configs []Config
	groups  []*Group
	errs    []error
	running sync.WaitGroup

	mu      sync.Mutex
	reports []string
}

func newMeeting(size int) *meeting {
	m := &meeting{configs: make([]Config, size), groups: make([]*Group, size), errs: make([]error, size)}
	job := rand.Text()
	for rank := range size {
		m.configs[rank] = Config{
			Job: job, Rank: rank, Size: size, LocalSize: size, Node: "here", Timeout: time.Minute, Interface: "lo",
			Point: Point{Host: rank == size-1},
			Report: func(text string, _ bool) {
				m.mu.Lock()
				defer m.mu.Unlock()
				m.reports = append(m.reports, text)
			},
		}
	}
	return m
}

func (m *meeting) start(ranks ...int) {
	for _, rank := range ranks {
		m.running.Go(func() { m.groups[rank], m.errs[rank] = Join(context.Background(), m.configs[rank]) })
	}
}

func (m *meeting) succeed(t *testing.T) {
	t.Helper()
	m.running.Wait()
	if err := errors.Join(m.errs...); err != nil {
		t.Fatal(err)
	}
	for rank, g := range m.groups {
		if g.LocalRank != rank || g.LocalSize != len(m.groups) || g.MasterPort != m.groups[0].MasterPort || g.MasterAddr != "127.0.0.1" {
			t.Errorf("rank %d: %+v", rank, g)
		}
	}
}

func (m *meeting) address(nth int) string {
	return "127.0.0.1:" + strconv.Itoa(meetingPorts(&m.configs[0])[nth])
}

// connect waits for the host to open, and greets it if given a hello.
func (m *meeting) connect(t *testing.T, h *hello) *peer {
	t.Helper()
	for {
		p, err := dial(context.Background(), m.address(0))
		if err != nil {
			time.Sleep(time.Millisecond)
			continue
		}
		t.Cleanup(p.close)
		if h != nil {
			h.Job = jobTag(m.configs[0].Job)
			if err := greetHost(p, h, ""); err != nil {
				t.Fatal(err)
			}
		}
		return p
	}
}

// newQuietMeeting has its first two ports to itself, as far as can be told.
func newQuietMeeting(size int) *meeting {
	for {
		m := newMeeting(size)
		first, err := net.Listen("tcp", m.address(0))
		if err != nil {
			continue
		}
		second, err := net.Listen("tcp", m.address(1))
		if _ = first.Close(); err == nil {
			_ = second.Close()
			return m
		}
	}
}

func TestNotesRepliesAndLinks(t *testing.T) {
	m := newMeeting(3)
	for rank := range m.configs {
		m.configs[rank].Note, m.configs[rank].Stay = []byte{byte(rank), 0xff}, true
		m.configs[rank].Decide = func(roll Roll) ([][]byte, error) {
			return [][]byte{roll.Members[1].Note, roll.Members[2].Note, roll.Members[0].Note}, nil
		}
	}
	m.start(0, 1, 2)
	m.succeed(t)
	host := m.groups[2].ToMembers
	host.Send([]byte("down"))
	for rank, g := range m.groups {
		if !bytes.Equal(g.Reply, []byte{byte(rank+1) % 3, 0xff}) || (g.ToMembers != nil) != (rank == 2) {
			t.Errorf("rank %d: %+v", rank, g)
		}
		if got := <-g.ToHost.Receive(); string(got.Data) != "down" || got.Rank != 2 {
			t.Errorf("rank %d got %+v", rank, got)
		}
		g.ToHost.Send([]byte("up"))
		g.ToHost.Close()
		if last, end := <-host.Receive(), <-host.Receive(); string(last.Data) != "up" || last.Rank != rank || end.Err == nil {
			t.Errorf("from rank %d the host got %+v and %+v", rank, last, end)
		}
	}
	host.Close()
}

func TestJobsOnOnePortNeverMix(t *testing.T) {
	a, b := newQuietMeeting(2), newMeeting(2)
	for rank := range 2 {
		b.configs[rank].Point.Port = meetingPorts(&a.configs[0])[0]
	}
	a.start(1)
	a.connect(t, nil)
	b.start(0, 1)
	b.succeed(t)
	a.start(0)
	if a.succeed(t); a.groups[0].MasterPort == b.groups[0].MasterPort {
		t.Error("both jobs have one master port")
	}
}

func TestStrangersOnThePort(t *testing.T) {
	for name, serve := range map[string]func(net.Conn){
		"silent":   func(c net.Conn) { _, _ = io.Copy(io.Discard, c) },
		"hangs up": func(net.Conn) {},
		"echoes":   func(c net.Conn) { _, _ = io.Copy(c, c) },
		"HTTP":     func(c net.Conn) { _, _ = io.WriteString(c, "HTTP/1.1 400 Bad Request\r\n\r\n") },
		"claims to be the host": func(c net.Conn) {
			_, _ = c.Write(encode(message{Kind: kindWelcome, Hello: &hello{}}))
			_, _ = io.Copy(io.Discard, c)
		},
		"denies us": func(c net.Conn) {
			_, _ = c.Write(encode(message{Kind: kindDenied}))
			_, _ = io.Copy(io.Discard, c)
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newQuietMeeting(3)
			for rank := range m.configs {
				m.configs[rank].Secret = "open sesame"
			}
			stranger, err := net.Listen("tcp", m.address(0))
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = stranger.Close() }()
			go func() {
				for c, err := stranger.Accept(); err == nil; c, err = stranger.Accept() {
					go func() { serve(c); _ = c.Close() }()
				}
			}()
			m.start(0, 1, 2)
			m.succeed(t)
		})
	}
}

func TestStrangersAtTheDoor(t *testing.T) {
	m := newQuietMeeting(2)
	m.start(1)
	for _, junk := range []string{
		"GET / HTTP/1.1\r\n\r\n", magic + "\xff\xff\xff\xff", magic + "\x00\x00\x00\x02{]",
		string(encode(message{Kind: kindHello})), string(encode(message{Kind: kindFail, Failure: &Failure{Reason: "boo"}})),
		string(encode(message{Kind: kindHello, Hello: &hello{Version: 9, Job: "another"}})),
	} {
		p := m.connect(t, nil)
		p.write([]byte(junk))
		if reply, _ := io.ReadAll(p.reader); len(reply) > 0 {
			t.Errorf("%q was answered with %q", junk, reply)
		}
	}
	oldest := m.connect(t, nil)
	for range maxStrangers + 100 {
		m.connect(t, nil)
	}
	if _, err := oldest.reader.ReadByte(); err == nil {
		t.Error("the oldest idle connection was answered, not put out")
	}
	m.start(0)
	m.succeed(t)
}

func TestOnlyAFreshProofOfTheSecretAdmits(t *testing.T) {
	m := newQuietMeeting(2)
	m.configs[0].Secret, m.configs[1].Secret = "open sesame", "open sesame"
	m.start(1)
	greet := func(proof func(*hello, string) string) message {
		p, h := m.connect(t, nil), &hello{Version: version, Job: jobTag(m.configs[0].Job), Size: 2, Nonce: "n", Secret: true}
		p.send(message{Kind: kindHello, Hello: h})
		challenge, _ := decode(p.reader, maxGreeting)
		p.send(message{Kind: kindProof, Text: proof(h, challenge.Text)})
		reply, _ := decode(p.reader, maxGreeting)
		return reply
	}
	for name, proof := range map[string]func(*hello, string) string{
		"the secret itself": func(*hello, string) string { return "open sesame" },
		"a replay":          func(h *hello, _ string) string { return prove("open sesame", kindProof, h, "earlier") },
		"the host's own":    func(h *hello, challenge string) string { return prove("open sesame", kindWelcome, h, challenge) },
		"of another secret": func(h *hello, challenge string) string { return prove("open barley", kindProof, h, challenge) },
	} {
		if reply := greet(proof); reply.Kind != kindDenied {
			t.Errorf("%s as proof was answered with %+v", name, reply)
		}
	}
	m.start(0)
	m.succeed(t)
}

func TestAnotherVersion(t *testing.T) {
	m := newQuietMeeting(2)
	m.start(1)
	p := m.connect(t, &hello{Version: version + 1, Size: 2, Node: "newer"})
	told, _ := decode(p.reader, maxGreeting)
	p.close()
	m.running.Wait()
	want := "rank 0 on newer speaks protocol version 2, but rank 1 on here speaks 1; install the same rankshim on every node"
	if told.Kind != kindFail || told.Failure.Reason != want || !slices.Equal(m.reports, []string{want}) {
		t.Errorf("it was told %+v, and the host reported %q", told.Failure, m.reports)
	}
}

func TestOneFailureIsEverybodys(t *testing.T) {
	for name, tc := range map[string]struct {
		spoil func(*meeting)
		want  Failure
	}{
		"a member's": {
			func(m *meeting) { m.configs[1].Err = &Failure{Reason: "no such command", Status: 127} },
			Failure{Reason: "rank 1 on here: no such command", Status: 127, Reported: true},
		},
		"Decide's": {
			func(m *meeting) { m.configs[2].Decide = func(Roll) ([][]byte, error) { return nil, errors.New("no") } },
			Failure{Reason: "no", Reported: true},
		},
		"a note that is too long": {
			func(m *meeting) { m.configs[0].Note = make([]byte, maxNote+1) },
			Failure{Reason: fmt.Sprintf("rank 0 on here: its note of %d bytes is over the limit of %d", maxNote+1, maxNote), Reported: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMeeting(3)
			tc.spoil(m)
			m.start(0, 1, 2)
			m.running.Wait()
			for rank, err := range m.errs {
				if f, ok := err.(*Failure); !ok || *f != tc.want || len(m.reports) != 1 {
					t.Errorf("rank %d: %#v, after reports %q", rank, err, m.reports)
				}
			}
		})
	}
}

func TestOneMemberOnTwoAddressesIsOne(t *testing.T) {
	m := newMeeting(8)
	for rank := range m.configs {
		m.configs[rank].LocalSize = 0
		m.configs[rank].Point.Hosts = []string{"127.0.0.1", "127.0.0.2", "127.0.0.3"}
	}
	m.start(7, 0, 1, 2, 3, 4, 5, 6)
	m.succeed(t)
}

func FuzzDecode(f *testing.F) {
	f.Add(encode(message{Kind: kindHello, Hello: &hello{Version: 1, Job: "j", Size: 2, Note: []byte("x")}}))
	f.Add(encode(message{Kind: kindStart, Group: &Group{MasterAddr: "n1"}}))
	f.Add(encode(message{Kind: kindFail}))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := decode(bytes.NewReader(data), maxGreeting)
		if err != nil {
			return
		}
		again, err := decode(bytes.NewReader(encode(m)), maxMessage)
		if err != nil || !bytes.Equal(encode(again), encode(m)) {
			t.Errorf("%q does not survive: %v", encode(m), err)
		}
	})
}

// The host asks nothing of a member that is neither rank 0 nor a node's lowest.
// So it can be done before its own member has even read the welcome.
func TestHostOutrunsItsOwnMember(t *testing.T) {
	cfg := &newMeeting(2).configs[1]
	d, err := openDoor("127.0.0.1", 0, cfg, 1, func(p *peer) { p.lastly(message{Kind: kindWelcome, Hello: &hello{}}) })
	if err != nil {
		t.Fatal(err)
	}
	defer d.close()
	done := &host{door: d, finished: make(chan struct{})}
	close(done.finished)
	p, err := seek(context.Background(), cfg, done, &hello{Job: jobTag(cfg.Job)}, nil, (*peer).close)
	if p == nil || err != nil {
		t.Errorf("want the host, got %v, %v", p, err)
	}
}
