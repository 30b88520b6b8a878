package status

import (
	"fmt"
	"testing"
	"time"

	"github.com/rankshim/rankshim/internal/hang/stall"
)

func TestWhenNCCLIsAsked(t *testing.T) {
	const never, soon = time.Hour, 5 * time.Second
	for _, test := range []struct {
		name       string
		knownStill time.Duration // by a supervisor
		moves      time.Duration // when rank 1 does
		size       int
		old        bool
		want       string
	}{
		{name: "a hung job", moves: never, size: 2, want: "look watch ask"},
		{name: "one that is known to be hung", knownStill: time.Minute, moves: never, size: 2, want: "look ask"},
		{name: "all ranks pause", moves: soon, size: 2, want: "look watch"},
		{name: "one rank moves", knownStill: time.Minute, size: 2, want: "look"},
		{name: "some ranks are not seen", knownStill: time.Minute, moves: never, size: 3, want: "look"},
		{name: "an old NCCL", knownStill: time.Minute, moves: never, size: 2, old: true, want: "look"},
	} {
		got := "look"
		find := func(q Query) (ranks []Rank, _ []string, _ error) {
			for index := range 2 {
				r := Rank{Job: Job{RunID: "run", Size: test.size}, SafeToAsk: index == 0 && !test.old}
				r.Rank = stall.Rank{Name: fmt.Sprint("rank ", index), Role: "worker", Index: index}
				if index == 0 || q.Watch < test.moves {
					r.NoData = max(test.knownStill, time.Second+q.Watch)
				}
				ranks = append(ranks, r)
			}
			if q.AskNCCL != nil {
				got, ranks[0].NCCL = got+" ask", new(stall.Account)
			}
			return ranks, nil, nil
		}
		ranks, _, _ := Look(find, Query{}, func() { got += " watch" })
		if asked := got[len(got)-3:] == "ask"; got != test.want || asked != (ranks[0].NCCL != nil) {
			t.Errorf("%s: got %q, and the account %v", test.name, got, ranks[0].NCCL)
		}
	}
}
