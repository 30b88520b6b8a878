package rendezvous

// Version 1 is released. These frames are its own, byte for byte.

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/rankshim/rankshim/internal/sys/transport"
)

const (
	helloV1   = `{"Kind":"hello","Hello":{"Version":1,"Job":"5e8c9902207afaeb7120430c","Rank":1,"Size":2,"Node":"n1","Nonce":"N","LocalSize":1}}`
	welcomeV1 = `{"Kind":"welcome","Hello":{"Version":1,"Rank":0,"Node":"n0"}}`
	failV1    = `{"Kind":"fail","Failure":{"Reason":%q,"Status":0,"Reported":true}}`
	mismatch  = "rank 1 on n1 speaks protocol version %d, but rank 0 on n0 speaks %d; install the same rankshim on every node"
)

var ourVersion = fmt.Sprint(`"Version":`, transport.Version)

// answerToVersion1 starts rank 0, greets it as version 1 does, and returns all that it says.
func answerToVersion1(t *testing.T, j *simJob) string {
	t.Helper()
	j.start(0)
	time.Sleep(time.Second)
	c, err := j.ranks[1].dial(t.Context(), fmt.Sprint("n0:", serverPorts(&j.ranks[1].cfg)[0]))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = c.Close() }()
	_, _ = c.Write(frame(helloV1))
	answer, _ := io.ReadAll(c)
	return string(answer)
}

func TestMemberOfVersion1(t *testing.T) {
	simulate(t, 2, func(t *testing.T, j *simJob) {
		got := answerToVersion1(t, j)
		reason := fmt.Sprintf(mismatch, 1, transport.Version)
		want := string(frame(strings.Replace(welcomeV1, `"Version":1`, ourVersion, 1))) + string(frame(fmt.Sprintf(failV1, reason)))
		if got != want {
			t.Errorf("want %q, got %q", want, got)
		}
		j.wantReports("1s " + reason)
	})
}

func TestServerOfVersion1(t *testing.T) {
	simulate(t, 2, func(t *testing.T, j *simJob) {
		l, err := j.ranks[0].listen(fmt.Sprint(":", serverPorts(&j.ranks[0].cfg)[0]))
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = l.Close() }()
		j.start(1)
		c, _ := l.Accept()
		defer func() { _ = c.Close() }()
		reason := fmt.Sprintf(mismatch, transport.Version, 1)
		_, _ = c.Write(append(frame(welcomeV1), frame(fmt.Sprintf(failV1, reason))...))
		want, _, _ := strings.Cut(strings.Replace(helloV1, `"Version":1`, ourVersion, 1), `N",`)
		if got, _ := io.ReadAll(c); !strings.HasPrefix(string(got), "RSHM") || !strings.HasPrefix(string(got[8:]), want) {
			t.Errorf("want a frame that begins %q, got %q", want, got)
		}
		j.running.Wait()
		j.wantFailure(1, 0, Failure{Reason: reason, Reported: true})
	})
}

// A member that cannot prove itself must not be able to fail the job, so it alone is told.
func TestMemberOfVersion1AtAProtectedServer(t *testing.T) {
	simulate(t, 2, func(t *testing.T, j *simJob) {
		j.ranks[0].cfg.Secret, j.ranks[0].cfg.Timeout = "s", 5*time.Second
		got := answerToVersion1(t, j)
		reason := fmt.Sprintf(mismatch, 1, transport.Version)
		if !strings.Contains(got, `{"Kind":"fail","Failure":{"Reason":"`+reason) {
			t.Errorf("want the reason %q, got %q", reason, got)
		}
		j.wantReports("5s timed out after 5s: 1 of 2 ranks arrived; missing rank 1; a connection was turned away: " + reason)
	})
}

func TestProtectedMemberAtAServerOfVersion1(t *testing.T) {
	simulate(t, 2, func(t *testing.T, j *simJob) {
		l, err := j.ranks[0].listen(fmt.Sprint(":", serverPorts(&j.ranks[0].cfg)[0]))
		if err != nil {
			t.Fatal(err)
		}
		j.ranks[1].cfg.Secret = "s"
		j.start(1)
		c, _ := l.Accept()
		defer func() { _ = c.Close() }()
		_, _ = c.Write(frame(welcomeV1))
		_ = l.Close()
		j.running.Wait()
		if err := j.ranks[1].err; err == nil || !strings.Contains(err.Error(), "rank 0 on n0 speaks protocol version 1") {
			t.Errorf("want the version named, got %v", err)
		}
	})
}
