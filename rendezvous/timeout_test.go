package rendezvous

// Every wait before the start, in virtual time.

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestProgressAndTimeoutOnTheServer(t *testing.T) {
	simulate(t, 3, func(_ *testing.T, j *simJob) {
		server := &j.ranks[0].cfg
		server.Timeout, server.Nodes, server.Point.Hint = 2*time.Minute, []string{"n0", "n1", "n2"}, "try a directory"
		j.start(0, 1)
		j.running.Wait()
		const absent = "2 of 3 ranks arrived; missing rank 2, expected on n2; try a directory"
		j.wantReports("10s still waiting after 10s: "+absent, "1m10s still waiting after 1m10s: "+absent, "2m0s timed out after 2m: "+absent)
		for rank := range 2 {
			j.wantFailure(rank, 2*time.Minute, Failure{Reason: "timed out after 2m: " + absent, Reported: true, Nodes: []string{"n2", ""}[rank]})
		}
	})
}

func TestTimeoutOfOneMemberIsToldByTheServer(t *testing.T) {
	simulate(t, 3, func(_ *testing.T, j *simJob) {
		j.ranks[1].cfg.Timeout = 5 * time.Second
		j.start(0, 1)
		j.running.Wait()
		for rank := range 2 {
			j.wantFailure(rank, 5*time.Second, Failure{Reason: "timed out after 5s: 2 of 3 ranks arrived; missing rank 2", Reported: true})
		}
	})
}

func TestTimeoutWithoutAServer(t *testing.T) {
	for why, spoil := range map[string]func(*simJob){
		"connection refused":                   func(*simJob) {},
		"no answer, as if a firewall drops it": (*simJob).partition,
		"the name does not resolve":            func(j *simJob) { delete(j.names, "n0") },
	} {
		t.Run(why, func(t *testing.T) {
			simulate(t, 2, func(_ *testing.T, j *simJob) {
				spoil(j)
				cfg := &j.ranks[1].cfg
				cfg.Timeout = time.Minute
				j.start(1)
				j.running.Wait()
				tried := fmt.Sprintf("rank 1 on n1 finds no rendezvous at n0:%d (%s); "+
					"check that rankshim started there and that no firewall is in the way", serverPorts(cfg)[0], why)
				j.wantReports("10s still waiting after 10s: " + tried)
				j.wantFailure(1, time.Minute, Failure{Reason: "timed out after 1m: " + tried, Common: true})
			})
		})
	}
}

func TestMoreHostsAreAskedFor(t *testing.T) {
	simulate(t, 2, func(_ *testing.T, j *simJob) {
		j.ranks[1].cfg.Point = Point{Hosts: []string{"unknown"}, More: func(context.Context) []string { return []string{"n0"} }}
		j.stay()
		j.wantReports()
	})
}

func TestServerIsLostBeforeTheStart(t *testing.T) {
	for name, tc := range map[string]struct {
		fault  func(*simRank)
		at     time.Duration
		reason string
	}{
		"frozen": {(*simRank).freeze, 7 * time.Second, "timed out after 5s: the rendezvous server, rank 0 on n0, has stopped answering"},
		"killed": {(*simRank).kill, time.Second, "the rendezvous server, rank 0 on n0, died while waiting for the job to start"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 4, func(_ *testing.T, j *simJob) {
				j.ranks[1].cfg.Timeout, j.ranks[2].cfg.Timeout = 5*time.Second, 5*time.Second
				j.start(0, 1, 2)
				time.Sleep(time.Second)
				tc.fault(j.ranks[0])
				time.Sleep(8 * time.Second)
				j.ranks[0].thaw()
				j.running.Wait()
				j.wantFailure(1, tc.at, Failure{Reason: tc.reason, Nodes: "n0"})
				j.wantFailure(2, tc.at, Failure{Reason: tc.reason, Common: true, Nodes: "n0"})
			})
		})
	}
}

func TestMasterProbe(t *testing.T) {
	t.Run("a node that has arrived falls silent", func(t *testing.T) {
		simulate(t, 3, func(t *testing.T, j *simJob) {
			j.start(0, 1)
			time.Sleep(time.Second)
			j.ranks[1].freeze()
			j.start(2)
			time.Sleep(2 * defaultNodeTimeout)
			j.ranks[1].thaw()
			j.running.Wait()
			if f, _ := j.ranks[0].err.(*Failure); f == nil || f.Nodes != "n1" || !strings.HasPrefix(f.Reason, "all 3 ranks arrived, but n1 has not answered") {
				t.Errorf("got %#v", f)
			}
		})
	})
	t.Run("a firewall", func(t *testing.T) {
		simulate(t, 2, func(_ *testing.T, j *simJob) {
			j.drop(func(_, to *endpoint) bool { return to.port == 20001 })
			j.start(0, 1)
			j.running.Wait()
			j.wantFailure(1, nameHeadStart+probeTimeout, Failure{Reported: true, Reason: "no master address leads to rank 0 on n0: " +
				"n1 cannot reach n0:20001 (no answer, as if a firewall drops it), n1 cannot reach 10.0.0.1:20001 (no answer, as if a firewall drops it); " +
				"choose an open port with --master-port, or a shared network with --interface"})
		})
	})
	t.Run("a name that leads nowhere", func(t *testing.T) {
		simulate(t, 2, func(t *testing.T, j *simJob) {
			j.names["private"] = "172.17.0.1"
			j.ranks[0].tweak = func(s *system) { s.hostname = func() (string, error) { return "private", nil } }
			j.drop(func(_, to *endpoint) bool { return to.host.String() == "172.17.0.1" })
			j.stay()
			if r := j.ranks[1]; r.group.MasterAddr != "10.0.0.1" {
				t.Errorf("got %+v", r.group)
			}
		})
	})
}

func TestTheServerSaysWhomItHasSeen(t *testing.T) {
	simulate(t, 4, func(t *testing.T, j *simJob) {
		var seen []string
		j.ranks[0].cfg.Seen = func(rank int, m Member, err error) {
			seen = append(seen, fmt.Sprint(rank, " ", m.Node, " ", m.Late, " ", err))
		}
		j.ranks[2].cfg.Err = errors.New("no GPU")
		for _, step := range []func(){func() { j.start(0) }, func() { j.start(1) }, j.ranks[1].kill, func() { j.start(2) }} {
			step()
			time.Sleep(time.Second)
		}
		j.ranks[1].thaw()
		j.running.Wait()
		if want := "0 n0 0s <nil>, 1 n1 1s <nil>, 1 n1 2s " + ErrDied.Error() + ", 2 n2 3s no GPU"; strings.Join(seen, ", ") != want {
			t.Errorf("got %q", seen)
		}
	})
}

func TestFailureLingers(t *testing.T) {
	missing := &Failure{Reason: "no such command", Status: 127}
	t.Run("on the server, after each latecomer", func(t *testing.T) {
		simulate(t, 3, func(_ *testing.T, j *simJob) {
			j.ranks[0].cfg.Err = missing
			j.start(0)
			time.Sleep(9 * time.Second)
			j.start(1)
			j.running.Wait()
			want := Failure{Reason: "rank 0 on n0: no such command", Status: 127, Reported: true}
			j.wantReports("0s " + want.Reason)
			j.wantFailure(1, 9*time.Second, want)
			j.wantFailure(0, 19*time.Second, want)
		})
	})
	t.Run("on a member without a server", func(t *testing.T) {
		simulate(t, 2, func(_ *testing.T, j *simJob) {
			j.ranks[1].cfg.Err = missing
			j.start(1)
			j.running.Wait()
			j.wantFailure(1, linger, *missing)
		})
	})
}

func TestContextEndsJoinAtOnce(t *testing.T) {
	for name, ranks := range map[string][]int{"on the server": {0, 1, 2}, "on a member": {1, 0, 2}, "without a server": {1, 2}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 4, func(t *testing.T, j *simJob) {
				ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
				defer cancel()
				r := j.ranks[ranks[0]]
				r.ctx = ctx
				j.start(ranks...)
				time.Sleep(time.Second)
				j.ranks[2].freeze()
				time.Sleep(time.Minute)
				j.ranks[2].thaw()
				j.running.Wait()
				f, ok := r.err.(*Failure)
				if !ok || !errors.Is(r.err, context.DeadlineExceeded) || r.took > 3*time.Second+cancelTimeout {
					t.Fatalf("got %#v after %s", r.err, r.took)
				}
				if set := map[Failure]bool{*f: true}; !set[*f] {
					t.Error("the failure does not equal itself")
				}
			})
		})
	}
}

func TestCancellationWithAStatusIsToldOnce(t *testing.T) {
	simulate(t, 4, func(t *testing.T, j *simJob) {
		ctx, cancel := context.WithCancelCause(t.Context())
		j.ranks[0].ctx, j.delay = ctx, 10*time.Millisecond
		j.start(0, 1)
		time.Sleep(3 * time.Second)
		cancel(&Failure{Reason: "got SIGUSR1", Status: 138})
		j.start(2) // just too late to have arrived
		j.running.Wait()
		want := Failure{Reason: "rank 0 on n0: got SIGUSR1", Status: 138, Reported: true}
		j.wantReports("3s " + want.Reason)
		for rank := range 3 {
			j.wantFailure(rank, 3*time.Second, want)
		}
	})
}

func TestServerClosesItsLinkIfItsOwnMemberFails(t *testing.T) {
	simulate(t, 2, func(t *testing.T, j *simJob) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		j.ranks[0].ctx, j.ranks[0].cfg.Stay, j.ranks[1].cfg.Stay = ctx, true, true
		// The server unlocks just before it sends start. Its member gives up meanwhile.
		j.ranks[0].tweak = func(s *system) {
			s.lock = func(string) (func(), bool) { return func() { cancel(); time.Sleep(2 * replyTimeout) }, true }
		}
		j.start(0, 1)
		j.running.Wait()
		if !errors.Is(j.ranks[0].err, context.Canceled) {
			t.Fatalf("rank 0: %v", j.ranks[0].err)
		}
		wantLoss(t, j.ranks[1].group.ToHost, 0, errClosed)
	})
}

func TestFailsAtOnce(t *testing.T) {
	for want, spoil := range map[string]func(*simRank){
		"the loopback interface is down on n0, so its ranks cannot connect to each other; bring it up with: ip link set lo up": func(r *simRank) {
			r.tweak = func(s *system) { s.loopbackDown = func() bool { return true } }
		},
		"its node timeout of 10ms is under the minimum of 1s": func(r *simRank) { r.cfg.NodeTimeout = 10 * time.Millisecond },
	} {
		simulate(t, 1, func(_ *testing.T, j *simJob) {
			j.ranks[0].cfg.Stay = true
			spoil(j.ranks[0])
			j.start(0)
			j.running.Wait()
			j.wantFailure(0, 0, Failure{Reason: want})
		})
	}
}

func TestFrozenMemberDoesNotDelayLongReplies(t *testing.T) {
	simulate(t, 3, func(t *testing.T, j *simJob) {
		long := []byte(strings.Repeat("x", 4*window))
		j.ranks[0].cfg.Decide = func(Roll) ([][]byte, error) {
			j.ranks[1].freeze()
			return [][]byte{long, long, long}, nil
		}
		j.start(0, 1, 2)
		time.Sleep(20 * time.Second)
		j.ranks[1].thaw()
		j.running.Wait()
		for rank, r := range j.ranks {
			if r.err != nil || len(r.group.Reply) != len(long) || rank == 2 && r.took > time.Second {
				t.Errorf("rank %d: %v after %s", rank, r.err, r.took)
			}
		}
	})
}
