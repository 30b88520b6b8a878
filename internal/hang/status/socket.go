package status

// A supervisor's socket, @rankshim/status/UID/RANDOM. Whoever connects sends a
// Query, and gets its ranks, both as JSON. Abstract sockets have no permissions, so
// each side checks the other's user.

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	socketPrefix = "@rankshim/status/"
	answerLimit  = 5 * time.Second // for the query, and for the answer beyond the time for samples
	maxAnswer    = 32 << 20
)

// Serve answers with ranks() until stop is called. The context ends when the asker has gone. If it cannot listen, the
// workers are read directly, like exec'd trainers.
func Serve(ranks func(context.Context, Query) []Rank) (stop func()) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: fmt.Sprintf("%s%d/%s", socketPrefix, os.Geteuid(), rand.Text())})
	if err != nil {
		return func() {}
	}
	go func() {
		for {
			conn, err := listener.AcceptUnix()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil { // out of descriptors, for now
				time.Sleep(time.Second)
				continue
			}
			go serve(conn, ranks)
		}
	}()
	return func() { _ = listener.Close() }
}

func serve(conn *net.UnixConn, ranks func(context.Context, Query) []Rank) {
	defer func() { _ = conn.Close() }()
	if uid := peerUID(conn); uid != os.Geteuid() && uid != 0 {
		return
	}
	var q Query
	_ = conn.SetReadDeadline(time.Now().Add(answerLimit))
	if json.NewDecoder(conn).Decode(&q) != nil {
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	asked, gone := context.WithCancel(context.Background())
	go func() {
		defer gone()
		_, _ = io.Copy(io.Discard, conn)
	}()
	answer := ranks(asked, q)
	_ = conn.SetWriteDeadline(time.Now().Add(answerLimit))
	_ = json.NewEncoder(conn).Encode(answer)
}

// peerUID returns -1 if the kernel does not say.
func peerUID(conn *net.UnixConn) int {
	uid := -1
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				uid = int(peer.Uid)
			}
		})
	}
	return uid
}

// askSupervisors leaves out those that do not answer in time.
func askSupervisors(q Query) []Rank {
	prefix := socketPrefix
	if os.Geteuid() != 0 {
		prefix += fmt.Sprint(os.Geteuid(), "/")
	}
	table, _ := os.ReadFile("/proc/net/unix")
	names := slices.DeleteFunc(strings.Fields(string(table)), func(field string) bool { return !strings.HasPrefix(field, prefix) })
	slices.Sort(names)
	names = slices.Compact(names)
	answers := make([][]Rank, len(names))
	var asking sync.WaitGroup
	for i, name := range names {
		asking.Go(func() { answers[i] = ask(name, q) })
	}
	asking.Wait()
	return slices.Concat(answers...)
}

func ask(name string, q Query) (ranks []Rank) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: name})
	if err != nil {
		return nil
	}
	defer func() { _ = conn.Close() }()
	if !strings.HasPrefix(name, fmt.Sprint(socketPrefix, peerUID(conn), "/")) {
		return nil
	}
	_ = conn.SetDeadline(time.Now().Add(q.length() + answerLimit))
	_ = json.NewEncoder(conn).Encode(q)
	if json.NewDecoder(io.LimitReader(conn, maxAnswer)).Decode(&ranks) != nil {
		return nil
	}
	return ranks
}
