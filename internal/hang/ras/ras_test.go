package ras

import (
	"bufio"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"
)

var (
	greeted = []string{"SERVER PROTOCOL 2", "OK", "OK"}
	safe    = []string{"SERVER PROTOCOL 2", "OK", "OK", "ERROR: Invalid event group 'x'"}
)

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
			all += lines.Text() + ";"
			if len(answers) > 0 {
				_, _ = io.WriteString(conn, answers[0]+"\n")
			}
		}
		_, _ = conn.Close(), listener.Close()
		heard <- all
	}()
	return listener.Addr().String(), heard
}

func answer(t testing.TB, name string) string {
	text, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestAsk(t *testing.T) {
	addr, asked := serve(t, append(safe, answer(t, "lag.json"))...)
	service, err := Dial(addr)
	if err != nil {
		t.Fatal(err)
	}
	account, err := service.Ask(time.Minute)
	service.Close()
	if err != nil || len(account.Gaps) != 1 || !strings.HasSuffix(<-asked, "SET FORMAT json;MONITOR x;VERBOSE STATUS;") {
		t.Error(account, err)
	}
}

func TestOnlyAKnownAnswerMakesItSafe(t *testing.T) {
	for toMonitor, want := range map[string]bool{safe[3]: true, "ERROR: Unknown command MONITOR x": false, "OK": false} {
		addr, asked := serve(t, append(greeted, toMonitor)...)
		service, err := Dial(addr)
		if err != nil {
			t.Fatal(err)
		}
		service.Close()
		if heard := <-asked; service.Safe != want || strings.Contains(heard, "STATUS") {
			t.Errorf("%s: safe is %v, after %s", toMonitor, service.Safe, heard)
		}
	}
}

func TestUselessServices(t *testing.T) {
	for name, answers := range map[string][]string{
		"no JSON":         {"SERVER PROTOCOL 2", "OK", "ERROR: Unknown command"},
		"another program": {"HTTP/1.1 400"},
		"silent":          nil,
	} {
		addr, _ := serve(t, answers...)
		if _, err := Dial(addr); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}
