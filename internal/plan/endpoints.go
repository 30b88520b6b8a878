package plan

// An address and a port for every process, known to all. This second round
// costs ranks times ranks in bytes, so it is held only if a framework needs it.

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rankshim/rankshim/rendezvous"
)

// Endpoint is where one process listens.
type Endpoint struct {
	Role  Role
	Index int
	Addr  string
	Port  int
}

type parcel struct {
	Endpoints []Endpoint
	Error     string `json:",omitempty"`
}

// Gather sends this task's endpoints, or the reason why it has none, and returns
// those of all size tasks, in order of index. The host reports a failure.
func Gather(group *rendezvous.Group, size int, own []Endpoint, ownErr error, timeout time.Duration,
	report func(string),
) ([]Endpoint, error) {
	mine := parcel{Endpoints: own}
	if ownErr != nil {
		mine.Error = ownErr.Error()
	}
	send(group.ToHost, mine)
	if group.ToMembers != nil {
		var all parcel
		for i := 0; i < size && all.Error == ""; i++ {
			p, err := receive(group.ToMembers, timeout)
			if all.Endpoints = append(all.Endpoints, p.Endpoints...); err != nil {
				all = parcel{Error: err.Error()}
				report(all.Error)
			}
		}
		SortEndpoints(all.Endpoints)
		send(group.ToMembers, all)
	}
	all, err := receive(group.ToHost, 2*timeout)
	if err != nil {
		return nil, &rendezvous.Failure{Reason: err.Error(), Reported: all.Error != ""}
	}
	return all.Endpoints, nil
}

// SortEndpoints puts each role's endpoints in order of index.
func SortEndpoints(all []Endpoint) {
	slices.SortFunc(all, func(a, b Endpoint) int { return a.Index - b.Index })
}

func send(link *rendezvous.Link, p parcel) {
	data, _ := json.Marshal(p)
	link.Send(data)
}

func receive(link *rendezvous.Link, timeout time.Duration) (p parcel, err error) {
	select {
	case m := <-link.Receive():
		if err = m.Err; err == nil {
			err = json.Unmarshal(m.Data, &p)
		}
		if err == nil && p.Error != "" {
			err = errors.New(p.Error)
		}
		if err != nil {
			err = fmt.Errorf("rank %d on %s: %w", m.Rank, m.Node, err)
		}
		return p, err
	case <-time.After(timeout):
		return p, errors.New("timed out while gathering endpoints")
	}
}
