package ras

import (
	"bufio"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rankshim/rankshim/internal/hang/stall"
)

const twoGroups = `{"nccl_version": "2.28.7", "communicators": [
	{"hash": "0x1", "ranks": [
		{"rank": 0, "host": "10.0.0.1", "pid": 7, "collective_counts": {"Broadcast": 2, "AllReduce": 1205}},
		{"rank": 1, "host": "10.0.0.2", "pid": 7, "collective_counts": {"Broadcast": 2, "AllReduce": 1203}},
		{"rank": 2, "host": "10.0.0.2", "pid": 8, "collective_counts": {"Broadcast": 2, "AllReduce": 1204}}], "missing_ranks": []},
	{"hash": "0x2", "ranks": [{"rank": 0, "host": "10.0.0.3", "pid": 9}], "missing_ranks": [{"rank": 1, "host": "10.0.0.4", "pid": 1}]}]}`

// serve answers one client's lines in turn, and then stays silent.
func serve(t *testing.T, answers ...string) (addr string, asked <-chan string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	heard := make(chan string, 1)
	go func() {
		conn, _ := listener.Accept()
		all := ""
		for lines := bufio.NewScanner(conn); lines.Scan(); answers = answers[min(1, len(answers)):] {
			if all += lines.Text() + ";"; len(answers) > 0 {
				_, _ = io.WriteString(conn, answers[0]+"\n")
			}
		}
		_, _ = conn.Close(), listener.Close()
		heard <- all
	}()
	return listener.Addr().String(), heard
}

func TestAsk(t *testing.T) {
	addr, asked := serve(t, "SERVER PROTOCOL 2", "OK", "OK", twoGroups)
	got, err := Ask(addr, time.Minute)
	want := &stall.Account{
		Peers: []stall.Peer{{Host: "10.0.0.1", PID: 7}, {Host: "10.0.0.2", PID: 7}, {Host: "10.0.0.2", PID: 8}}, Partial: true,
		Gaps: []stall.Gap{{Kind: "AllReduce", Number: 1204, Behind: []int{1}, Ahead: []int{0, 2}}},
	}
	if diff := cmp.Diff(want, got); diff != "" || err != nil || !strings.HasSuffix(<-asked, "SET FORMAT json;VERBOSE STATUS;") {
		t.Error(err, diff)
	}
}

func TestUselessServices(t *testing.T) {
	then := func(answer string) []string { return []string{"SERVER PROTOCOL 2", "OK", "OK", answer} }
	for name, answers := range map[string][]string{
		"old": {"SERVER PROTOCOL 2", "OK", "ERROR: Unknown command"}, "another program": {"HTTP/1.1 400"}, "silent": nil,
		"cut off": then(twoGroups[:200]), "text": then("NCCL version 2.26"), "endless": then(`{"a":"` + strings.Repeat("a", maxAnswer)),
		"no counts": then(strings.ReplaceAll(twoGroups, "collective_counts", "other")), "escapes": then(strings.ReplaceAll(twoGroups, "AllR", `All\u001b`)),
	} {
		addr, asked := serve(t, answers...)
		if got, err := Ask(addr, time.Second); got != nil || err == nil || len(answers) < 4 && strings.Contains(<-asked, "STATUS") {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(twoGroups)
	f.Fuzz(func(t *testing.T, text string) {
		if account, err := read(strings.NewReader(text)); err == nil {
			for _, gap := range account.Gaps {
				if gap.Behind == nil {
					t.Errorf("nobody lags in %+v", gap)
				}
			}
		}
	})
}
