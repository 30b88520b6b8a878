// The answer's JSON. It is read one rank at a time, and refused at the first that makes no
// sense, so that a garbled answer costs no more memory than a true one.

package ras

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/rankshim/rankshim/internal/hang/stall"
)

const (
	maxAnswer = 64 << 20 // a rank takes about 600 bytes in each communicator
	maxValue  = 16 << 10
	maxPeers  = maxAnswer / 512
	maxBlank  = 1024
	maxKinds  = 8       // NCCL 2.32 counts five
	maxListed = 1 << 19 // peers in all gaps, which cross the network
)

var errGarbled = errors.New("the answer makes no sense")

// A member is a rank of one communicator.
type member struct {
	peer   int // its position in the account
	rank   int
	counts counts
}

type reader struct {
	value *io.LimitedReader // is topped up before each value
	json  *json.Decoder

	account stall.Account
	kinds   []string // in the order of counts
	peers   map[identity]int
	listed  int
	blank   int
}

// An identity is all that tells a process in one communicator from another. In containers of their own,
// several may be pid 1 with GPU 0: such twins are numbered in the order of their ranks.
type identity struct {
	host           string
	pid, gpu, twin int
}

func read(in io.Reader) (*stall.Account, error) {
	r := &reader{value: &io.LimitedReader{R: io.LimitReader(in, maxAnswer)}, peers: map[identity]int{}}
	r.json = json.NewDecoder(r.value)
	err := r.object(map[string]func() error{
		"communicators": func() error { return r.array(r.communicator) },
	})
	if err != nil {
		return nil, err
	}
	r.dropWhatTwinsConfuse()
	return &r.account, nil
}

func (r *reader) communicator() error {
	var members []member
	twins, missing := map[identity]int{}, 0
	err := r.object(map[string]func() error{
		"ranks": func() error {
			return r.array(func() error {
				if len(members) == maxPeers {
					return errGarbled
				}
				m, err := r.member(twins)
				members = append(members, m)
				return err
			})
		},
		"missing_ranks": func() error {
			return r.array(func() error {
				missing++
				return r.decode(new(json.RawMessage))
			})
		},
	})
	if err != nil {
		return err
	}
	// While one communicator is being set up, another may come blank.
	if len(members) == 0 {
		r.blank++
	}
	if r.blank > maxBlank {
		return errGarbled
	}
	r.account.Partial = r.account.Partial || missing > 0 || r.blank > 0
	return r.compare(members, len(members)+missing)
}

func (r *reader) member(twins map[identity]int) (m member, err error) {
	entry := struct {
		Rank   int               `json:"rank"`
		Host   string            `json:"host"`
		PID    int               `json:"pid"`
		GPU    int               `json:"nvml_dev"`
		Counts map[string]uint64 `json:"collective_counts"`
	}{GPU: -1}
	if err := r.decode(&entry); err != nil {
		return m, err
	}
	if len(entry.Counts) == 0 || len(entry.Host) > 64 || len(r.peers) == maxPeers {
		return m, errGarbled
	}
	if m.counts, err = r.inOrder(entry.Counts); err != nil {
		return m, err
	}
	first := identity{host: entry.Host, pid: entry.PID, gpu: entry.GPU}
	id := first
	id.twin = twins[first]
	twins[first]++
	if _, known := r.peers[id]; !known {
		r.peers[id] = len(r.account.Peers)
		r.account.Peers = append(r.account.Peers, stall.Peer{Host: id.host, PID: id.pid, GPU: id.gpu})
	}
	m.peer, m.rank = r.peers[id], entry.Rank
	return m, nil
}

func (r *reader) inOrder(byKind map[string]uint64) (ordered counts, err error) {
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		if !slices.Contains(r.kinds, kind) {
			if len(r.kinds) == maxKinds || len(kind) > 32 || strings.TrimFunc(kind, unicode.IsLetter) != "" {
				return ordered, errGarbled
			}
			r.kinds = append(r.kinds, kind)
		}
		ordered[slices.Index(r.kinds, kind)] = byKind[kind]
	}
	return ordered, nil
}

// compare adds one communicator to the account.
func (r *reader) compare(members []member, size int) error {
	a := &r.account
	for _, m := range members {
		if peer := &a.Peers[m.peer]; size > peer.Of {
			peer.Rank, peer.Of = m.rank, size
		}
	}
	found := gaps(members, r.kinds)
	r.listed += len(found) * len(members)
	if r.listed > maxListed {
		return errGarbled
	}
	a.Gaps = append(a.Gaps, found...)
	if m, ok := mismatch(members, r.kinds); ok {
		a.Mismatches = append(a.Mismatches, m)
	}
	return nil
}

// dropWhatTwinsConfuse keeps only what is known of communicators that have every peer. In a smaller
// one, the first twin that is listed could be any of them.
func (r *reader) dropWhatTwinsConfuse() {
	a := &r.account
	if !slices.ContainsFunc(slices.Collect(maps.Keys(r.peers)), func(id identity) bool { return id.twin > 0 }) {
		return
	}
	before := len(a.Gaps)
	a.Gaps = slices.DeleteFunc(a.Gaps, func(g stall.Gap) bool { return len(g.Behind)+len(g.Ahead) < len(a.Peers) })
	if len(a.Gaps) < before {
		a.Partial, a.Mismatches = true, nil
	}
}

// object reads the fields that are named, and passes over the others.
func (r *reader) object(fields map[string]func() error) error {
	return r.between('{', func() error {
		name, err := r.token()
		if err != nil {
			return err
		}
		if text, _ := name.(string); fields[text] != nil {
			return fields[text]()
		}
		return r.decode(new(json.RawMessage))
	})
}

func (r *reader) array(element func() error) error { return r.between('[', element) }

func (r *reader) between(opening json.Delim, next func() error) error {
	if token, err := r.token(); err != nil || token != opening {
		return errors.Join(errGarbled, err)
	}
	for r.json.More() {
		if err := next(); err != nil {
			return err
		}
	}
	_, err := r.token()
	return err
}

func (r *reader) token() (json.Token, error) {
	r.value.N = maxValue
	return r.json.Token()
}

func (r *reader) decode(into any) error {
	r.value.N = maxValue
	return r.json.Decode(into)
}
