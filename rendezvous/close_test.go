package rendezvous

// The end of a link, and the listener that stays open until then.

import (
	"context"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/rankshim/rankshim/internal/sys/transport"
)

func TestCloseFlushesAcrossAPartition(t *testing.T) {
	for closer := range 2 {
		everyPhase(t, 0, func(t *testing.T, j *simJob, server, member *Link) {
			links := []*Link{server, member}
			j.partition()
			time.AfterFunc(18*time.Second, j.heal)
			links[closer].Send([]byte("last"))
			links[closer].Close()
			j.ranks[closer].kill()
			wantData(t, links[1-closer], "last")
			wantLoss(t, links[1-closer], closer, errClosed)
		})
	}
}

func TestCloseIsBounded(t *testing.T) {
	for name, tc := range map[string]struct {
		frozen bool
		size   int
		limit  time.Duration
	}{
		"a healthy peer":                  {false, 4 * window, 0},
		"a frozen peer":                   {true, 0, 2 * time.Second},
		"a frozen peer with data to come": {true, 4 * window, 32 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 2, func(t *testing.T, j *simJob) {
				server := j.stay()
				j.ranks[1].group.ToHost.Send([]byte("never received"))
				time.Sleep(time.Second)
				if tc.frozen {
					j.ranks[1].freeze()
				}
				if tc.size > 0 {
					server.Send(make([]byte, tc.size))
				}
				began := time.Now()
				server.Close()
				server.Close()
				server.Send([]byte("too late"))
				if m, open := <-server.Receive(); open || time.Since(began) > tc.limit {
					t.Errorf("after %s, got %+v", time.Since(began), m)
				}
			})
		})
	}
}

func TestSameJobMeetsAgainBesideAnOpenLink(t *testing.T) {
	simulate(t, 2, func(t *testing.T, j *simJob) {
		server := j.stay()
		later := []*simRank{j.add(0, 2), j.add(1, 2)}
		j.start(2, 3)
		j.running.Wait()
		for rank, r := range later {
			if r.err != nil || r.took > time.Second {
				t.Errorf("rank %d: %v after %s", rank, r.err, r.took)
			}
		}
		wantQuiet(t, server)
	})
}

func TestResumeNeedsTheToken(t *testing.T) {
	simulate(t, 2, func(t *testing.T, j *simJob) {
		server := j.stay()
		for _, rank := range []int{1, 7} {
			c, err := j.ranks[1].dial(context.Background(), fmt.Sprint("n0:", serverPorts(&j.ranks[1].cfg)[0]))
			if err != nil {
				t.Fatal(err)
			}
			_, _ = c.Write(frame(fmt.Sprintf(`{"Kind":"resume","Seq":9,"Hello":{"Job":%q,"Rank":%d}}`, transport.JobTag("job"), rank)))
			if reply, _ := io.ReadAll(c); len(reply) > 0 {
				t.Errorf("rank %d was answered with %q", rank, reply)
			}
			_ = c.Close()
		}
		wantQuiet(t, server, j.ranks[1].group.ToHost)
	})
}

func TestNoListenerStays(t *testing.T) {
	for name, tc := range map[string]struct{ size, port int }{"on the master port": {2, 29500}, "in a job of one": {1, 0}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, tc.size, func(t *testing.T, j *simJob) {
				for _, r := range j.ranks {
					r.cfg.MasterPort, r.cfg.Point.Port = tc.port, tc.port
				}
				wantQuiet(t, j.stay())
				j.update(func() {
					if len(j.listeners) > 0 {
						t.Errorf("listening: %v", j.listeners)
					}
				})
			})
		})
	}
}
