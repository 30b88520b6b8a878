// NCCL's account, with its peers matched to the job's ranks. Another job's account matches none.

package stall

import (
	"fmt"
	"slices"

	"github.com/rankshim/rankshim/internal/sys/words"
)

// A standing is where the account puts a rank. One can lag in a communicator because it waits in another.
type standing struct {
	lags, leads bool
	level       bool  // every rank has launched the same collectives
	odd         bool  // it has called another collective than most have
	gpus        []int // that it uses, by NVML's index
}

type ledger struct {
	Account
	ranks     map[int]Summary      // by position in Peers
	standings map[string]*standing // by Summary.Key
}

func (e Evidence) ledger(ranks []Summary) ledger {
	l := ledger{standings: map[string]*standing{}}
	for _, s := range ranks {
		l.standings[s.Key()] = new(standing)
	}
	if e.NCCL == nil {
		return l
	}
	l.Account, l.ranks = *e.NCCL, e.match(ranks)
	for i, s := range l.ranks {
		st := l.standings[s.Key()]
		st.level = len(l.Gaps) == 0 && !l.Partial && l.Peers[i].Of > 1
		st.gpus = append(st.gpus, l.Peers[i].GPU)
	}
	for _, gap := range l.Gaps {
		for _, s := range l.among(gap.Behind) {
			l.standings[s.Key()].lags = true
		}
		for _, s := range l.among(gap.Ahead) {
			l.standings[s.Key()].leads = true
		}
	}
	for _, m := range l.Mismatches {
		for _, s := range l.among(m.Odd) {
			st := l.standings[s.Key()]
			st.odd = st.odd || len(m.Odd) < len(m.Others)
		}
	}
	return l
}

// match finds the rank that each peer is.
func (e Evidence) match(ranks []Summary) map[int]Summary {
	type process struct {
		host string
		pid  int
	}
	known, workers := map[process][]int{}, 0
	for i, s := range ranks {
		w := e.Ranks[s.Key()]
		for _, host := range w.Hosts {
			known[process{host, w.PID}] = append(known[process{host, w.PID}], i)
		}
		if !s.Serves {
			workers++
		}
	}
	matched := map[int]Summary{}
	for position, peer := range e.NCCL.Peers {
		same := known[process{peer.Host, peer.PID}]
		if len(same) > 1 { // containers may each give their rank the same pid
			same = slices.DeleteFunc(slices.Clone(same), func(i int) bool {
				if peer.Of == workers && !ranks[i].isChild() {
					return ranks[i].Index != peer.Rank
				}
				given := e.Ranks[ranks[i].Key()].Given
				return given.UUID == "" || given.Index != peer.GPU
			})
		}
		if len(same) == 1 {
			matched[position] = ranks[same[0]]
		}
	}
	return matched
}

func (l ledger) among(peers []int) (ranks []Summary) {
	for _, i := range peers {
		if s, ok := l.ranks[i]; ok {
			ranks = append(ranks, s)
		}
	}
	return ranks
}

func (l ledger) leads(s Summary) bool { return l.standings[s.Key()].leads }
func (l ledger) lags(s Summary) bool  { return l.standings[s.Key()].lags && !l.leads(s) }
func (l ledger) odd(s Summary) bool   { return l.standings[s.Key()].odd }

// maxAccountLines keeps the account to what explains the verdict.
const maxAccountLines = 2

// tell puts the account into words: what it has on the first suspect, or with no suspect whatever it has.
// hostsRanAhead says that the ranks that lag only wait for their own GPUs.
func (l ledger) tell(suspects []Summary, hostsRanAhead bool) (lines []string) {
	const advice = ", which points at a GPU or the network, or at a send or receive"
	telling := func(peers []int) bool {
		ranks := l.among(peers)
		return ranks != nil && (suspects == nil || slices.ContainsFunc(ranks, suspects[0].is))
	}
	for _, m := range l.Mismatches {
		if telling(m.Odd) {
			return []string{fmt.Sprintf("NCCL: %s called %s where %s called %s",
				have(l.among(m.Odd)), m.Called, l.othersHave(m.Others), m.Instead)}
		}
	}
	switch {
	case suspects != nil || len(l.ranks) == 0 || l.Partial:
	case hostsRanAhead:
		return []string{"NCCL: the ranks that have launched fewer collectives wait for their own GPUs" + advice}
	case len(l.Gaps) == 0 && len(l.Peers) > 1:
		return []string{"NCCL: all ranks have launched the same collectives" + advice}
	}
	for _, gap := range l.Gaps {
		if len(lines) < maxAccountLines && telling(gap.Behind) {
			lines = append(lines, fmt.Sprintf("NCCL: %s not entered %s %s, which %s",
				have(l.among(gap.Behind)), gap.Kind, words.Thousands(gap.Number), l.othersHave(gap.Ahead)))
		}
	}
	return lines
}

func (l ledger) othersHave(peers []int) string {
	if ranks := l.among(peers); len(ranks) == len(peers) && !ranks[0].isChild() {
		return have(ranks)
	}
	return "others have"
}

// have writes "rank 3 has" or "ranks 0-2 have".
func have(summaries []Summary) string {
	ranks := ranksOf(summaries)
	if len(ranks) == 1 {
		return shortNames(ranks) + " has"
	}
	return shortNames(ranks) + " have"
}
