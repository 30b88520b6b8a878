package rendezvous

// Version 1 is released. These frames are its own, byte for byte.

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"
)

const (
	helloV1   = `{"Kind":"hello","Hello":{"Version":1,"Job":"5e8c9902207afaeb7120430c","Rank":1,"Size":2,"Node":"n1","Nonce":"N","LocalSize":1}}`
	welcomeV1 = `{"Kind":"welcome","Hello":{"Version":1,"Rank":0,"Node":"n0"}}`
	failV1    = `{"Kind":"fail","Failure":{"Reason":%q,"Status":0,"Reported":true}}`
	mismatch  = "rank 1 on n1 speaks protocol version %d, but rank 0 on n0 speaks %d; install the same rankshim on every node"
)

func TestMemberOfVersion1(t *testing.T) {
	simulate(t, 2, func(t *testing.T, j *simJob) {
		j.start(0)
		time.Sleep(time.Second)
		c, err := j.ranks[1].dial(t.Context(), fmt.Sprint("n0:", serverPorts(&j.ranks[1].cfg)[0]))
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = c.Close() }()
		_, _ = c.Write(frame(helloV1))
		reason := fmt.Sprintf(mismatch, 1, 2)
		want := string(frame(strings.Replace(welcomeV1, `"Version":1`, `"Version":2`, 1))) + string(frame(fmt.Sprintf(failV1, reason)))
		if got, _ := io.ReadAll(c); string(got) != want {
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
		reason := fmt.Sprintf(mismatch, 2, 1)
		_, _ = c.Write(append(frame(welcomeV1), frame(fmt.Sprintf(failV1, reason))...))
		want, _, _ := strings.Cut(strings.Replace(helloV1, `"Version":1`, `"Version":2`, 1), `N",`)
		if got, _ := io.ReadAll(c); !strings.HasPrefix(string(got), "RSHM") || !strings.HasPrefix(string(got[8:]), want) {
			t.Errorf("want a frame that begins %q, got %q", want, got)
		}
		j.running.Wait()
		j.wantFailure(1, 0, Failure{Reason: reason, Reported: true})
	})
}
