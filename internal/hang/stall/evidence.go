// What NCCL and the GPUs say of a job that has stalled.

package stall

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rankshim/rankshim/internal/sys/words"
)

// Evidence may be empty, in whole or in part.
type Evidence struct {
	NCCL  *Account           `json:"nccl,omitempty"`
	Ranks map[string]Witness `json:"ranks,omitempty"` // by name
}

// Add merges what another node has found.
func (e *Evidence) Add(other Evidence) {
	if e.Ranks == nil {
		e.Ranks = map[string]Witness{}
	}
	maps.Copy(e.Ranks, other.Ranks)
	if other.NCCL != nil {
		e.NCCL = other.NCCL
	}
}

// A Witness is what a rank's own node knows of it.
type Witness struct {
	Hosts  []string `json:"hosts,omitempty"` // with PID, how NCCL may know it
	PID    int      `json:"pid,omitempty"`
	GPU    string   `json:"gpu,omitempty"`
	UUID   string   `json:"uuid,omitempty"`
	Load   *Load    `json:"load,omitempty"`
	Slowed string   `json:"slowed,omitempty"` // by what
}

// A Load is the percent of time in which a GPU runs a kernel, and uses its memory.
type Load struct{ Busy, Traffic int }

// waits is true of a kernel that only polls. One that computes moves data, and a host that computes leaves the GPU idle.
func (l Load) waits() bool { return l.Busy >= 50 && l.Traffic < 5 }

// An Account is NCCL's, of the collectives that each process has launched.
type Account struct {
	Peers []Peer `json:"peers"` // of communicators that have several
	Gaps  []Gap  `json:"gaps,omitempty"`
	// Partial says that some processes did not answer.
	Partial bool `json:"partial,omitempty"`
}

// A Peer is a process, as NCCL knows it.
type Peer struct {
	Host string `json:"host"`
	PID  int    `json:"pid"`
}

// A Gap is a collective that only some of a communicator's peers have launched.
type Gap struct {
	Kind   string `json:"kind"`
	Number uint64 `json:"number"`
	Behind []int  `json:"behind"` // positions in Peers
	Ahead  []int  `json:"ahead"`
}

// A standing is where the account puts a rank. One can lag in a communicator because it waits in another.
type standing struct{ lags, leads, level bool }

// A ledger is an account, with the peers that are this job's ranks. Another job's has none.
type ledger struct {
	Account
	ranks     map[int]Rank // by position in Peers
	standings map[string]standing
}

func (e Evidence) ledger(ranks []Summary) ledger {
	l := ledger{ranks: map[int]Rank{}, standings: map[string]standing{}}
	if e.NCCL == nil {
		return l
	}
	l.Account = *e.NCCL
	known := map[Peer][]Rank{}
	for _, s := range ranks {
		w := e.Ranks[s.Name]
		for _, host := range w.Hosts {
			known[Peer{host, w.PID}] = append(known[Peer{host, w.PID}], s.Rank)
		}
	}
	for i, peer := range l.Peers {
		if same := known[peer]; len(same) == 1 { // containers may each give their rank the same pid
			l.ranks[i], l.standings[same[0].Name] = same[0], standing{level: len(l.Gaps) == 0 && !l.Partial}
		}
	}
	for _, gap := range l.Gaps {
		for _, r := range l.among(gap.Behind) {
			l.standings[r.Name] = standing{lags: true, leads: l.standings[r.Name].leads}
		}
		for _, r := range l.among(gap.Ahead) {
			l.standings[r.Name] = standing{lags: l.standings[r.Name].lags, leads: true}
		}
	}
	return l
}

func (l ledger) among(peers []int) (ranks []Rank) {
	for _, i := range peers {
		if r, ok := l.ranks[i]; ok {
			ranks = append(ranks, r)
		}
	}
	return ranks
}

func (l ledger) leads(s Summary) bool { return l.standings[s.Name].leads }
func (l ledger) lags(s Summary) bool  { return l.standings[s.Name].lags && !l.leads(s) }

// tell puts the account into words: the first suspect's gaps, or with no suspect any.
func (l ledger) tell(suspects []Summary) (lines []string) {
	if len(l.ranks) > 0 && len(l.Gaps) == 0 && !l.Partial && suspects == nil {
		return []string{"NCCL: all ranks have launched the same collectives, which points at a GPU or the network, or at a send or receive"}
	}
	for _, gap := range l.Gaps {
		behind, ahead := l.among(gap.Behind), l.among(gap.Ahead)
		if len(lines) == 2 || behind == nil || suspects != nil && !slices.Contains(behind, suspects[0].Rank) {
			continue
		}
		others := "others have"
		if len(ahead) == len(gap.Ahead) {
			others = shortNames(ahead) + have(ahead)
		}
		lines = append(lines, fmt.Sprintf("NCCL: %s%s not entered %s %s, which %s",
			shortNames(behind), have(behind), gap.Kind, words.Thousands(gap.Number), others))
	}
	return lines
}

func have(ranks []Rank) string {
	if len(ranks) == 1 {
		return " has"
	}
	return " have"
}
