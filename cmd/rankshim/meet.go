package main

// The meeting, from the task's offer to its place in the job.

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/rankshim/rankshim/internal/environ"
	"github.com/rankshim/rankshim/internal/network"
	"github.com/rankshim/rankshim/internal/plan"
	"github.com/rankshim/rankshim/internal/port"
	"github.com/rankshim/rankshim/rendezvous"
)

// A place is this task's part in one attempt at a stage.
type place struct {
	*stage
	group     *rendezvous.Group
	share     plan.Share
	endpoints []plan.Endpoint
	device    string // the interface that libraries must be told to use, if any
}

func (j *job) meet(st *stage) (*place, error) {
	if j.hasMet() {
		p, warnings, err := j.guess(st)
		if err == nil && j.id.Rank == 0 {
			err = j.heed(warnings)
		}
		return p, err
	}
	offer := st.offer
	offer.Warnings = j.warnings
	note, _ := json.Marshal(offer)
	endpoints := st.frameworks.Needs().Endpoints && !j.check
	device := j.findDevice()
	group, err := j.join(rendezvous.Config{
		Note: note, Stay: endpoints || j.supervised() && !j.check,
		Decide: func(roll rendezvous.Roll) ([][]byte, error) { return j.decide(st, roll) },
	})
	if err != nil {
		return nil, err
	}
	j.trace("master is %s", environ.Endpoint(group.MasterAddr, group.MasterPort))
	p := &place{stage: st, group: group, device: device(group)}
	if err := json.Unmarshal(group.Reply, &p.share); err != nil {
		return nil, fmt.Errorf("the meeting's host makes no sense; install the same rankshim on every node: %w", err)
	}
	j.run = cmp.Or(j.run, p.share.Run)
	p.share.Run = j.run
	if endpoints {
		err = j.gatherEndpoints(p)
	}
	if group.ToHost != nil && (err != nil || !j.supervised()) {
		hangUp(group)
	}
	return p, err
}

// failJob takes this task's problem to the meeting, so that the other ranks do
// not wait for it, and the problem that all have is told once.
func (j *job) failJob(problem error) error {
	if j.hasMet() {
		return problem
	}
	_, err := j.join(rendezvous.Config{Err: asFailure(problem)})
	return cmp.Or(err, problem)
}

func (j *job) join(cfg rendezvous.Config) (*rendezvous.Group, error) {
	cfg.Secret, cfg.Timeout, cfg.Interface, cfg.SeparateLogs = j.secret, j.timeout, j.iface, j.separateLogs()
	cfg.MasterAddr, cfg.MasterPort = j.id.MasterAddr, j.id.MasterPort
	cfg.Report = func(text string, forAll bool) {
		if forAll || j.speaks() {
			say(text)
		}
	}
	group, err := j.finder.Join(j.preemption.ctx, cfg)
	if err == nil {
		return group, nil
	}
	// What every rank finds by itself is left to a few. What only this one knows is not.
	f := asFailure(err)
	if !f.Reported && f.Common && !j.speaks() {
		f.Reported = true
		leaveToOthers()
	}
	return nil, f
}

// decide runs once for the job, on the meeting's host.
func (j *job) decide(st *stage, roll rendezvous.Roll) ([][]byte, error) {
	whole, err := plan.Decide(roll, st.rules)
	if err != nil {
		return nil, err
	}
	if j.check {
		survey := whole.Survey(j.id.Launcher)
		whole.Shares[0].Survey = &survey
	} else if j.restarts == 0 {
		if err := j.heed(whole.Warnings); err != nil {
			return nil, err
		}
	}
	run := time.Now().UTC().Format("20060102-150405-")
	if j.id.Launcher == "slurm" {
		run += j.id.Job + "-"
	}
	run += strings.ToLower(rand.Text()[:6])
	replies := make([][]byte, len(whole.Shares))
	for i, share := range whole.Shares {
		share.Run = run
		replies[i], _ = json.Marshal(share)
	}
	return replies, nil
}

// guess finds this task's place with no meeting. What it cannot know is pending.
func (j *job) guess(st *stage) (*place, []string, error) {
	offer := st.offer
	offer.Warnings = j.warnings
	visible := len(offer.Devices.Entries)
	onNode, _ := strconv.Atoi(os.Getenv("SLURM_GPUS_ON_NODE"))
	private := visible == 1 || j.id.Launcher == "slurm" && onNode > visible
	if index, err := strconv.Atoi(os.Getenv("RANKSHIM_DEVICE_INDEX")); j.id.Launcher == "rankshim" && err == nil && index >= 0 && index < visible {
		offer.Cards = []int{index}
	}
	whole, err := plan.Guess(j.id, offer, private, st.rules)
	if err != nil {
		return nil, nil, err
	}
	p := &place{stage: st, share: whole.Shares[j.id.Rank], group: &rendezvous.Group{
		NodeRank: -1, NodeCount: -1, Addr: environ.Pending,
		MasterAddr: cmp.Or(j.id.MasterAddr, environ.Pending), MasterPort: cmp.Or(j.id.MasterPort, -1),
	}}
	p.share.Run = environ.Pending
	if j.id.Rank == 0 || j.id.LocalSize == j.id.Size {
		p.group.NodeRank = 0
	}
	if j.id.LocalSize == j.id.Size {
		p.group.NodeCount = 1
	} else if len(j.id.Nodes) > 0 {
		p.group.NodeCount = len(j.id.Nodes)
	}
	if j.id.Size == 1 && j.id.MasterAddr == "" && j.iface == "" {
		p.group.MasterAddr, p.group.Addr = network.Loopback, network.Loopback
	}
	if st.frameworks.Needs().Endpoints {
		p.endpoints, err = j.guessEndpoints(p, whole)
	}
	if j.id.Launcher == "rankshim" { // the outer one has spoken of the GPUs
		return p, j.warnings, err
	}
	return p, whole.Warnings, err
}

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

// findDevice asks, during the meeting, what Gloo will ask: the address of this
// host's own name. If the other nodes know us by another, it needs telling.
func (j *job) findDevice() func(*rendezvous.Group) string {
	own := make(chan []string, 1)
	ask := j.iface == "" && j.id.LocalSize != j.id.Size && j.env.Get("GLOO_SOCKET_IFNAME") == ""
	if ask {
		go func() { own <- network.Resolve(context.Background(), j.self.Hostname) }()
	}
	return func(group *rendezvous.Group) string {
		if j.iface == "" && (!ask || group.NodeCount == 1) {
			return ""
		}
		if ask {
			if addrs := <-own; len(addrs) > 0 && addrs[0] == group.Addr {
				return ""
			}
		}
		return network.Device(group.Addr)
	}
}
