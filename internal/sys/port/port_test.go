package port

import (
	"fmt"
	"net"
	"strings"
	"testing"
)

func TestPickRange(t *testing.T) {
	for _, tc := range [][4]int{
		{32768, 60999, 20000, 29399},
		{25000, 60999, 20000, 24999},
		{10000, 60999, 61000, 65535},
		{9000, 65500, 1024, 8999},
		{1024, 65535, 20000, 29399}, // nothing is outside
	} {
		if first, last := pickRange(tc[0], tc[1]); first != tc[2] || last != tc[3] {
			t.Errorf("ephemeral %d-%d: want %d-%d, got %d-%d", tc[0], tc[1], tc[2], tc[3], first, last)
		}
	}
}

func TestClaims(t *testing.T) {
	port, err := Pick()
	if err != nil {
		t.Fatal(err)
	}
	if unused(port) || !unused(port+1) || Check(port) != nil || Claim(port+1) != nil || Claim(port+1) != nil {
		t.Errorf("port %d should be claimed, by us, and free to bind", port)
	}
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port+2))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	if unused(port+2) || Check(port+2) == nil {
		t.Errorf("port %d has a listener", port+2)
	}
	if err := Claim(port); err == nil || !strings.Contains(err.Error(), "another rankshim job") {
		t.Errorf("another's claim gives %v", err)
	}
}

// By chance, one restart in about 3,000 would get the same port again.
func TestTheNextAttemptGetsAnotherPort(t *testing.T) {
	last := 0
	for range 20_000 {
		port, err := Pick()
		if err != nil || port == last {
			t.Fatalf("after %d, got %d, %v", last, port, err)
		}
		Release()
		last = port
	}
}
