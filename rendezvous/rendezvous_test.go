package rendezvous

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/rankshim/rankshim/internal/sys/transport"
)

// A loopbackJob runs on real sockets. Its last rank is the server.
type loopbackJob struct {
	configs []Config
	groups  []*Group
	errs    []error
	running sync.WaitGroup

	mu      sync.Mutex
	reports []string
}

func newLoopbackJob(size int) *loopbackJob {
	j := &loopbackJob{configs: make([]Config, size), groups: make([]*Group, size), errs: make([]error, size)}
	job := rand.Text()
	for rank := range size {
		j.configs[rank] = Config{
			Job: job, Rank: rank, Size: size, LocalSize: size, Node: "here", Timeout: time.Minute, Interface: "lo",
			Point: Point{Host: rank == size-1},
			Report: func(text string, _ bool) {
				j.mu.Lock()
				defer j.mu.Unlock()
				j.reports = append(j.reports, text)
			},
		}
	}
	return j
}

func (j *loopbackJob) start(ranks ...int) {
	for _, rank := range ranks {
		j.running.Go(func() { j.groups[rank], j.errs[rank] = Join(context.Background(), j.configs[rank]) })
	}
}

func (j *loopbackJob) succeed(t *testing.T) {
	t.Helper()
	j.running.Wait()
	if err := errors.Join(j.errs...); err != nil {
		t.Fatal(err)
	}
	for rank, g := range j.groups {
		if g.LocalRank != rank || g.LocalSize != len(j.groups) || g.MasterPort != j.groups[0].MasterPort || g.MasterAddr != "127.0.0.1" {
			t.Errorf("rank %d: %+v", rank, g)
		}
	}
}

func (j *loopbackJob) address(nth int) string {
	return "127.0.0.1:" + strconv.Itoa(serverPorts(&j.configs[0])[nth])
}

// connect waits for the server to listen.
func (j *loopbackJob) connect(t *testing.T) net.Conn {
	t.Helper()
	for {
		if c, err := net.Dial("tcp", j.address(0)); err == nil {
			t.Cleanup(func() { _ = c.Close() })
			return c
		}
		time.Sleep(time.Millisecond)
	}
}

func frame(body string) []byte {
	return append(binary.BigEndian.AppendUint32([]byte("RSHM"), uint32(len(body))), body...)
}

// newQuietJob has its first two ports to itself, as far as can be told.
func newQuietJob(size int) *loopbackJob {
	for {
		j := newLoopbackJob(size)
		first, err := net.Listen("tcp", j.address(0))
		if err != nil {
			continue
		}
		second, err := net.Listen("tcp", j.address(1))
		if _ = first.Close(); err == nil {
			_ = second.Close()
			return j
		}
	}
}

func TestNotesRepliesAndLinks(t *testing.T) {
	j := newLoopbackJob(3)
	for rank := range j.configs {
		j.configs[rank].Note, j.configs[rank].Stay = []byte{byte(rank), 0xff}, true
		j.configs[rank].Decide = func(roll Roll) ([][]byte, error) {
			return [][]byte{roll.Members[1].Note, roll.Members[2].Note, roll.Members[0].Note}, nil
		}
	}
	j.start(0, 1, 2)
	j.succeed(t)
	server := j.groups[2].ToMembers
	server.Send([]byte("down"))
	for rank, g := range j.groups {
		if !bytes.Equal(g.Reply, []byte{byte(rank+1) % 3, 0xff}) || (g.ToMembers != nil) != (rank == 2) {
			t.Errorf("rank %d: %+v", rank, g)
		}
		if got := <-g.ToHost.Receive(); string(got.Data) != "down" || got.Rank != 2 {
			t.Errorf("rank %d got %+v", rank, got)
		}
		g.ToHost.Send([]byte("up"))
		g.ToHost.Close()
		if last, end := <-server.Receive(), <-server.Receive(); string(last.Data) != "up" || last.Rank != rank || end.Err == nil {
			t.Errorf("from rank %d the server got %+v and %+v", rank, last, end)
		}
	}
	server.Close()
}

func TestJobsOnOnePortNeverMix(t *testing.T) {
	a, b := newQuietJob(2), newLoopbackJob(2)
	for rank := range 2 {
		b.configs[rank].Point.Port = serverPorts(&a.configs[0])[0]
	}
	a.start(1)
	a.connect(t)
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
		"claims to be the server": func(c net.Conn) {
			_, _ = c.Write(frame(`{"Kind":"welcome","Hello":{}}`))
			_, _ = io.Copy(io.Discard, c)
		},
		"denies us": func(c net.Conn) {
			_, _ = c.Write(frame(`{"Kind":"denied"}`))
			_, _ = io.Copy(io.Discard, c)
		},
	} {
		t.Run(name, func(t *testing.T) {
			j := newQuietJob(3)
			for rank := range j.configs {
				j.configs[rank].Secret = "open sesame"
			}
			stranger, err := net.Listen("tcp", j.address(0))
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = stranger.Close() }()
			go func() {
				for c, err := stranger.Accept(); err == nil; c, err = stranger.Accept() {
					go func() { serve(c); _ = c.Close() }()
				}
			}()
			j.start(0, 1, 2)
			j.succeed(t)
		})
	}
}

func TestIdleStrangersDoNotKeepMembersOut(t *testing.T) {
	j := newQuietJob(2)
	j.start(1)
	for range maxStrangers + 100 {
		j.connect(t)
	}
	j.start(0)
	j.succeed(t)
}

func TestOneFailureIsEverybodys(t *testing.T) {
	for name, tc := range map[string]struct {
		spoil func(*loopbackJob)
		want  Failure
	}{
		"a member's": {
			func(j *loopbackJob) { j.configs[1].Err = &Failure{Reason: "no such command", Status: 127} },
			Failure{Reason: "rank 1 on here: no such command", Status: 127, Reported: true},
		},
		"Decide's": {
			func(j *loopbackJob) {
				j.configs[2].Decide = func(Roll) ([][]byte, error) { return nil, errors.New("no") }
			},
			Failure{Reason: "no", Reported: true},
		},
		"a note that is too long": {
			func(j *loopbackJob) { j.configs[0].Note = make([]byte, maxNote+1) },
			Failure{Reason: fmt.Sprintf("rank 0 on here: its note of %d bytes is over the limit of %d", maxNote+1, maxNote), Reported: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			j := newLoopbackJob(3)
			tc.spoil(j)
			j.start(0, 1, 2)
			j.running.Wait()
			for rank, err := range j.errs {
				if f, ok := err.(*Failure); !ok || *f != tc.want || len(j.reports) != 1 {
					t.Errorf("rank %d: %#v, after reports %q", rank, err, j.reports)
				}
			}
		})
	}
}

func TestOneMemberOnTwoAddressesIsOne(t *testing.T) {
	j := newLoopbackJob(8)
	for rank := range j.configs {
		j.configs[rank].LocalSize = 0
		j.configs[rank].Point.Hosts = []string{"127.0.0.1", "127.0.0.2", "127.0.0.3"}
	}
	j.start(7, 0, 1, 2, 3, 4, 5, 6)
	j.succeed(t)
}

// The server asks nothing of a member that is neither rank 0 nor a node's lowest.
// So it can be done before its own member has even read the welcome.
func TestServerOutrunsItsOwnMember(t *testing.T) {
	simulate(t, 2, func(t *testing.T, j *simJob) {
		cfg := &settings{Config: j.ranks[0].cfg, system: j.ranks[0].system(), guard: &transport.Guard{}}
		inbox := transport.NewInbox(0)
		l, err := cfg.network.Serve("", 0, transport.Admission{MaxPending: 1, Inbox: inbox, Guard: cfg.guard, Self: &transport.Hello{}})
		if err != nil {
			t.Fatal(err)
		}
		defer l.Close()
		go func() {
			c := (<-inbox.Events()).From
			time.Sleep(time.Second)
			c.Welcome(&transport.Hello{})
			c.Close()
		}()
		done := &server{listener: l, finished: make(chan struct{})}
		close(done.finished)
		m := &member{cfg: cfg, hello: &transport.Hello{}, inbox: transport.NewInbox(1), deadline: time.NewTimer(time.Minute)}
		c, err := m.dialServer(t.Context(), done)
		if c == nil || err != nil {
			t.Fatalf("want the server, got %v, %v", c, err)
		}
		c.Close()
	})
}
