package torchrun

import (
	"context"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rankshim/rankshim/internal/sys/port"
	"github.com/rankshim/rankshim/internal/sys/transport"
	"github.com/rankshim/rankshim/internal/sys/waiting"
)

func job(t *testing.T, nodes int) node {
	t.Helper()
	free, err := port.Pick()
	if err != nil {
		t.Fatal(err)
	}
	return node{Host: "127.0.0.1", Port: free, Nodes: nodes, Job: t.Name()}
}

func take(ctx context.Context, r node, name string, isHost bool) (int, error) {
	r.Node, r.IsHost = name, &isHost
	return takeNumber(r, waiting.NewLimit(ctx, time.Minute, func(string) {}))
}

func TestNodesAreNumberedByNameAndOneMayLeave(t *testing.T) {
	r := job(t, 4)
	var nodes sync.WaitGroup
	start := func(name string, want int) {
		nodes.Go(func() {
			if got, err := take(t.Context(), r, name, want == 0); got != want || err != nil {
				t.Errorf("%s got %d, %v; want %d", name, got, err, want)
			}
		})
	}
	start("n5", 0)
	// A node comes and breaks the protocol. It has been dropped once it is reset.
	var c *transport.Conn
	for end := time.Now().Add(time.Minute); c == nil; time.Sleep(time.Millisecond) {
		if c, _ = transport.TCP().Connect(t.Context(), (&search{node: r}).endpoint()); time.Now().After(end) {
			t.Fatal("nobody listens")
		}
	}
	hello := transport.Hello{Version: transport.Version, Job: transport.JobTag("numbering " + r.Job), Size: r.Nodes, Node: "n0"}
	if err := c.Greet(t.Context(), hello, &transport.Guard{}); err != nil {
		t.Fatal(err)
	}
	c.Send(transport.Message{Kind: transport.KindPing})
	inbox := transport.NewInbox(1)
	inbox.Read(c)
	c.Close()

	start("n10", 3)
	start("n9", 2)
	start("n1", 1)
	nodes.Wait()
}

func TestAnotherSecretIsRefused(t *testing.T) {
	r := job(t, 2)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() { _, _ = take(ctx, r, "a", true) }()
	other := r
	other.Secret = "s"
	if _, err := take(ctx, other, "b", false); err == nil || !strings.Contains(err.Error(), "another RANKSHIM_SECRET") {
		t.Errorf("got %v", err)
	}
}

func TestTimeoutTellsOfATakenPort(t *testing.T) {
	r := job(t, 2)
	stranger, err := net.Listen("tcp", (&search{node: r}).endpoint())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = stranger.Close() }()
	_, err = takeNumber(r, waiting.NewLimit(t.Context(), 2*time.Second, func(string) {}))
	if err == nil || !strings.Contains(err.Error(), "cannot listen there (address already in use)") {
		t.Errorf("got %v", err)
	}
}
