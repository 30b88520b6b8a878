package main

// A port for every process, for the frameworks that want a list of them.

import (
	"cmp"
	"fmt"

	"github.com/rankshim/rankshim/internal/plan"
	"github.com/rankshim/rankshim/internal/port"
	"github.com/rankshim/rankshim/rendezvous"
)

func (j *job) guessEndpoints(p *place, whole *plan.Plan) (all []plan.Endpoint, err error) {
	for _, share := range whole.Shares {
		for _, process := range share.Processes {
			fixed, err := p.frameworks.FixedPorts(j.stageEnv(p.stage), j.facts(p, process))
			if err != nil {
				return nil, err
			}
			all = append(all, plan.Endpoint{Role: process.Role, Index: process.Index, Addr: p.group.Addr, Port: append(fixed, -1)[0]})
		}
	}
	plan.SortEndpoints(all)
	return all, nil
}

func (j *job) gatherEndpoints(p *place) (err error) {
	var own []plan.Endpoint
	for _, process := range p.share.Processes {
		e := plan.Endpoint{Role: process.Role, Index: process.Index, Addr: p.group.Addr}
		if e.Port, err = j.claimPort(p, process); err != nil {
			err = fmt.Errorf("no port for %s: %w", process, err)
			break
		}
		own = append(own, e)
	}
	p.endpoints, err = plan.Gather(p.group, j.id.Size, own, err, j.timeout, say)
	return err
}

func (j *job) claimPort(p *place, process plan.Process) (int, error) {
	fixed, err := p.frameworks.FixedPorts(j.stageEnv(p.stage), j.facts(p, process))
	if err != nil {
		return 0, err
	} else if fixed == nil {
		return port.Pick()
	}
	for _, n := range fixed {
		if err := cmp.Or(port.Claim(n), port.Check(n)); err != nil {
			return 0, fmt.Errorf("%w; choose another, or leave the choice to rankshim", err)
		}
	}
	return fixed[0], nil
}

// hangUp closes both links at once, since each waits for the other.
func hangUp(group *rendezvous.Group) {
	closed := make(chan struct{})
	go func() {
		group.ToHost.Close()
		close(closed)
	}()
	if group.ToMembers != nil {
		group.ToMembers.Close()
	}
	<-closed
}
