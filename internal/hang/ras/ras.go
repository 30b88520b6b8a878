// Package ras asks NCCL's RAS service which collectives each process has launched.
//
// Asking has crashed jobs, in NCCL before 2.29.2 above all, so it is done only for
// a job that has stalled, or for --status. The answer is not trusted, and may be another job's.
package ras

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/rankshim/rankshim/internal/hang/stall"
)

const (
	// Limit is enough for any answer. NCCL gives a silent peer the TIMEOUT below, and 5 s more.
	Limit      = 10 * time.Second
	greetLimit = 2 * time.Second
	maxAnswer  = 64 << 20 // a rank takes about 600 bytes in each communicator
	maxEntries = 1 << 19  // in all gaps, which cross the network
)

// An older NCCL refuses the last, which came in 2.28.7. Its text has no stable form.
var greetings = [...][2]string{{"CLIENT PROTOCOL 2", "SERVER PROTOCOL"}, {"TIMEOUT 4", "OK"}, {"SET FORMAT json", "OK"}}

type member struct {
	Host   string            `json:"host"`
	PID    int               `json:"pid"`
	Counts map[string]uint64 `json:"collective_counts"`
}

type answer struct {
	Communicators []struct {
		Ranks   []member `json:"ranks"`
		Missing []member `json:"missing_ranks"`
	} `json:"communicators"`
}

// Ask takes a trainer's NCCL_RAS_ADDR, which may be empty.
func Ask(addr string, limit time.Duration) (*stall.Account, error) {
	began := time.Now()
	conn, err := net.DialTimeout("tcp", cmp.Or(addr, "localhost:28028"), greetLimit)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(began.Add(greetLimit))
	in := bufio.NewReader(io.LimitReader(conn, maxAnswer))
	for _, g := range greetings {
		_, _ = io.WriteString(conn, g[0]+"\n") // a failure shows in the answer
		if line, _ := in.ReadSlice('\n'); !strings.HasPrefix(string(line), g[1]) {
			return nil, errors.New("no answer to " + g[0])
		}
	}
	_ = conn.SetDeadline(began.Add(limit))
	_, _ = io.WriteString(conn, "VERBOSE STATUS\n")
	return read(in)
}

func read(in io.Reader) (*stall.Account, error) {
	var a answer
	if err := json.NewDecoder(in).Decode(&a); err != nil {
		return nil, err
	}
	account, positions, entries := new(stall.Account), map[stall.Peer]int{}, 0
	for _, c := range a.Communicators {
		account.Partial = account.Partial || len(c.Missing) > 0
		if len(c.Ranks) < 2 {
			continue
		}
		var peers []int
		for _, m := range c.Ranks {
			peer := stall.Peer{Host: m.Host, PID: m.PID}
			if _, known := positions[peer]; !known {
				positions[peer], account.Peers = len(account.Peers), append(account.Peers, peer)
			}
			peers = append(peers, positions[peer])
			if len(m.Counts) == 0 || len(m.Host) > 64 {
				return nil, errors.New("a rank has no counts or no address")
			}
		}
		for _, kind := range kinds(c.Ranks) {
			entries += len(peers)
			if entries > maxEntries || len(kind) > 32 || strings.TrimFunc(kind, unicode.IsLetter) != "" {
				return nil, errors.New("the counts make no sense")
			}
			account.Gaps = append(account.Gaps, gap(kind, c.Ranks, peers))
		}
	}
	return account, nil
}

// kinds lists those of which the members have launched different numbers.
func kinds(members []member) []string {
	differ := map[string]bool{}
	for i, m := range members {
		for kind, count := range m.Counts {
			if count != members[(i+1)%len(members)].Counts[kind] {
				differ[kind] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(differ))
}

func gap(kind string, members []member, peers []int) stall.Gap {
	least := slices.MinFunc(members, func(a, b member) int { return cmp.Compare(a.Counts[kind], b.Counts[kind]) }).Counts[kind]
	g := stall.Gap{Kind: kind, Number: least + 1}
	for i, m := range members {
		if m.Counts[kind] == least {
			g.Behind = append(g.Behind, peers[i])
		} else {
			g.Ahead = append(g.Ahead, peers[i])
		}
	}
	return g
}
