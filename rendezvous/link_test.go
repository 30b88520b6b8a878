package rendezvous

// Links, in virtual time.

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/rankshim/rankshim/internal/sys/transport"
)

var errClosed = transport.ErrClosed

func wantLoss(t *testing.T, l *Link, rank int, want error) Message {
	t.Helper()
	select {
	case m := <-l.Receive():
		if m.Rank != rank || !errors.Is(m.Err, want) {
			t.Errorf("want rank %d lost with %q, got rank %d, %.20q, %v", rank, want, m.Rank, m.Data, m.Err)
		}
		return m
	case <-time.After(time.Hour):
		t.Errorf("rank %d was never lost", rank)
		return Message{}
	}
}

func wantData(t *testing.T, l *Link, want string) {
	t.Helper()
	if m := <-l.Receive(); string(m.Data) != want || m.Err != nil {
		t.Fatalf("want %.20q, got %.20q, %v", want, m.Data, m.Err)
	}
}

// wantQuiet waits for longer than any loss takes.
func wantQuiet(t *testing.T, links ...*Link) {
	t.Helper()
	time.Sleep(40 * time.Second)
	for _, l := range links {
		select {
		case m := <-l.Receive():
			t.Errorf("got %+v", m)
		default:
		}
	}
}

// everyPhase starts a two-node job at 300 ms round trip, and runs test at several
// points of the heartbeat's cycle.
func everyPhase(t *testing.T, timeout time.Duration, test func(t *testing.T, j *simJob, server, member *Link)) {
	for phase := time.Second; phase < 1500*time.Millisecond; phase += 70 * time.Millisecond {
		simulate(t, 2, func(t *testing.T, j *simJob) {
			j.delay, j.ranks[0].cfg.NodeTimeout = 150*time.Millisecond, timeout
			j.ranks[1].cfg.NodeTimeout = time.Hour // the server's counts
			server := j.stay()
			time.Sleep(phase)
			test(t, j, server, j.ranks[1].group.ToHost)
		})
	}
}

func TestShorterPartitionsAreSurvived(t *testing.T) {
	for name, rule := range map[string]func(from, to *endpoint) bool{
		"both ways":     func(_, _ *endpoint) bool { return true },
		"to the server": func(from, _ *endpoint) bool { return from.port == 0 },
		"to the member": func(_, to *endpoint) bool { return to.port == 0 },
	} {
		for _, tc := range []struct{ timeout, length time.Duration }{
			{0, 18 * time.Second}, {0, 28 * time.Second}, {0, 29990 * time.Millisecond}, {time.Second, 990 * time.Millisecond},
		} {
			t.Run(fmt.Sprint(name, " for ", tc.length), func(t *testing.T) {
				everyPhase(t, tc.timeout, func(t *testing.T, j *simJob, server, member *Link) {
					sent := 0
					exchange := func(d time.Duration) {
						for range 10 {
							server.SendTo(1, []byte(strconv.Itoa(sent)))
							member.Send([]byte(strconv.Itoa(sent)))
							sent++
							time.Sleep(d / 10)
						}
					}
					for range 2 {
						j.drop(rule)
						exchange(tc.length)
						j.heal()
						exchange(3 * time.Second)
					}
					for i := range sent {
						wantData(t, server, strconv.Itoa(i))
						wantData(t, member, strconv.Itoa(i))
					}
					wantQuiet(t, server, member, j.ranks[0].group.ToHost)
				})
			})
		}
	}
}

func TestLongerPartitionIsALossOnBothSides(t *testing.T) {
	for _, timeout := range []time.Duration{time.Second, 30 * time.Second, 2 * time.Minute} {
		everyPhase(t, timeout, func(t *testing.T, j *simJob, server, member *Link) {
			j.partition()
			began, took := time.Now(), make(chan time.Duration)
			for rank, l := range []*Link{member, server} {
				go func() {
					wantLoss(t, l, rank, ErrSilent)
					took <- time.Since(began)
				}()
			}
			if first, last := <-took, <-took; first < timeout || last > timeout+2*time.Second || last-first > time.Second {
				t.Errorf("with a timeout of %s, lost after %s and %s", timeout, first, last)
			}
			j.heal()
			wantQuiet(t, server, member)
		})
	}
}

func TestShorterFreezesAndSuspensionAreSurvived(t *testing.T) {
	for name, tc := range map[string]struct {
		ranks  []int
		length time.Duration
	}{
		"the server": {[]int{0}, 29 * time.Second}, "a member": {[]int{1}, 29 * time.Second}, "the whole job": {[]int{0, 1}, time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			everyPhase(t, 0, func(t *testing.T, j *simJob, server, member *Link) {
				for _, rank := range tc.ranks {
					j.ranks[rank].freeze()
				}
				server.SendTo(1, []byte("down"))
				member.Send([]byte("up"))
				time.Sleep(tc.length)
				j.ranks[0].thaw()
				j.ranks[1].thaw()
				wantData(t, member, "down")
				wantData(t, server, "up")
				wantQuiet(t, server, member)
			})
		})
	}
}

func TestThawedProcessLearnsThatItWasDropped(t *testing.T) {
	for frozen, name := range []string{"server", "member"} {
		for _, peer := range []string{"stays", "has exited", "had sent a long message"} {
			t.Run(name+" whose peer "+peer, func(t *testing.T) {
				everyPhase(t, 0, func(t *testing.T, j *simJob, server, member *Link) {
					links, other, long := []*Link{server, member}, 1-frozen, string(make([]byte, 3*window))
					j.ranks[frozen].freeze()
					if peer == "had sent a long message" {
						links[other].SendTo(frozen, []byte(long))
					}
					wantLoss(t, links[other], frozen, ErrSilent)
					if peer == "has exited" {
						j.ranks[other].closeLinks()
					}
					time.Sleep(5 * time.Second)
					j.ranks[frozen].thaw()
					if peer == "had sent a long message" {
						wantData(t, links[frozen], long)
					}
					wantLoss(t, links[frozen], other, ErrDropped)
				})
			})
		}
	}
}

func TestRefusedResumeIsErrDropped(t *testing.T) {
	everyPhase(t, 0, func(t *testing.T, j *simJob, server, member *Link) {
		j.partition()
		j.ranks[1].freeze()
		wantLoss(t, server, 1, ErrSilent)
		time.Sleep(5 * time.Second) // TCP's next retransmission is now 26 s away
		j.heal()
		j.ranks[1].thaw()
		began := time.Now()
		wantLoss(t, member, 0, ErrDropped)
		if took := time.Since(began); took > 3*time.Second {
			t.Errorf("it learnt after %s, so not by resuming", took)
		}
	})
}

func TestDeathIsALossAtOnce(t *testing.T) {
	for dead := range 2 {
		for _, frozenFor := range []time.Duration{0, 10 * time.Second} {
			everyPhase(t, 0, func(t *testing.T, j *simJob, server, member *Link) {
				j.ranks[dead].freeze()
				time.Sleep(frozenFor)
				j.ranks[dead].kill()
				began := time.Now()
				wantLoss(t, []*Link{member, server}[dead], dead, errClosed)
				if took := time.Since(began); took > j.delay {
					t.Errorf("rank %d was lost after %s", dead, took)
				}
			})
		}
	}
}

func TestFrozenPeersDelayNobody(t *testing.T) {
	simulate(t, 4, func(t *testing.T, j *simJob) {
		server := j.stay()
		j.ranks[1].freeze()
		j.ranks[2].freeze()
		began, long := time.Now(), bytes.Repeat([]byte("\n\xff"), 8*window)
		want := string(long)
		server.Send(long)
		clear(long)
		wantData(t, j.ranks[3].group.ToHost, want)
		if took := time.Since(began); took > 0 {
			t.Errorf("it took %s", took)
		}
		wantQuiet(t, j.ranks[3].group.ToHost)
	})
}

func TestSlowMessageIsNotSilence(t *testing.T) {
	everyPhase(t, time.Second, func(t *testing.T, _ *simJob, server, member *Link) {
		long := string(make([]byte, 30*window)) // a window for each 150 ms
		server.SendTo(1, []byte(long))
		member.Send([]byte(long))
		wantData(t, member, long)
		wantData(t, server, long)
		wantQuiet(t, server, member)
	})
}

func TestAcknowledgedMessagesAreFreed(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	simulate(t, 2, func(t *testing.T, j *simJob) {
		server, data, before := j.stay(), make([]byte, 8<<10), heap()
		for range 2000 {
			server.SendTo(1, data)
			wantData(t, j.ranks[1].group.ToHost, string(data))
		}
		time.Sleep(time.Second)
		if grown := heap() - before; grown > 2<<20 {
			t.Errorf("%d bytes are kept of 16 MB", grown)
		}
	})
}

func TestALinkThatAsksFirstOutlastsAnyPartition(t *testing.T) {
	everyPhase(t, 5*time.Second, func(t *testing.T, j *simJob, server, member *Link) {
		links := []*Link{member, server} // by the rank at the other end
		expect := func(news error) {
			t.Helper()
			for rank, l := range links {
				wantLoss(t, l, rank, news)
			}
		}
		server.AskFirst()
		member.AskFirst()
		j.partition()
		member.Send([]byte("meanwhile"))
		expect(ErrQuiet)
		wantQuiet(t, server, member)
		j.heal()
		wantData(t, server, "meanwhile")
		expect(ErrHeard)
		server.GiveUp(1) // too late
		wantQuiet(t, server, member)

		j.partition()
		expect(ErrQuiet)
		server.GiveUp(1)
		member.GiveUp(0)
		expect(ErrSilent)
	})
}

func TestAReplaceableMemberFindsItselfCutOffInTime(t *testing.T) {
	toServer := func(from, _ *endpoint) bool { return from.port == 0 }
	for oneWay := time.Duration(0); oneWay < 9*time.Second; oneWay += 1030 * time.Millisecond {
		simulate(t, 2, func(t *testing.T, j *simJob) {
			const timeout = 10 * time.Second
			j.delay, j.ranks[0].cfg.NodeTimeout = time.Millisecond, timeout
			j.ranks[0].cfg.Replaceable, j.ranks[1].cfg.Replaceable = true, true
			server, member := j.stay(), j.ranks[1].group.ToHost
			j.partition()
			time.Sleep(timeout - 10*time.Millisecond)
			j.heal()
			wantQuiet(t, server, member)

			began := time.Now()
			j.drop(toServer) // for a while it still hears the server
			time.Sleep(oneWay)
			j.partition()
			leaseEnd := time.Now().Add(member.Lease())
			wantLoss(t, server, 1, ErrSilent)
			if next := time.Now().Add(server.Fence()); !leaseEnd.Before(next) || next.Sub(began) > timeout+time.Second {
				t.Errorf("after %s one way, the lease ends at %s, and a spare may start at %s", oneWay, leaseEnd.Sub(began), next.Sub(began))
			}
			wantLoss(t, member, 0, ErrSilent)
		})
	}
}
