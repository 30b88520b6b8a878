// Package plan decides which processes a job has: their roles, ranks, GPUs and
// CPUs. Each task brings an Offer to the meeting, the host calls Decide once,
// and each task gets its Share. Exec is the share with one process.
package plan

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/hostlist"
	"github.com/rankshim/rankshim/rendezvous"
)

// Role is what a process is for.
type Role string

// Only workers have ranks.
const (
	Worker    Role = "worker"
	Server    Role = "server"
	Scheduler Role = "scheduler"
	Heter     Role = "heter"
)

// Offer is what one task brings.
type Offer struct {
	Workers   int
	FanOut    bool              `json:",omitempty"` // the count was asked for
	Cards     []int             `json:",omitempty"` // if set, each worker's position in Devices
	Devices   bootstrap.Devices `json:",omitzero"`
	Virtual   bool              `json:",omitempty"` // --virtual-local-rank
	Bind      bool              `json:",omitempty"`
	Cores     [][]int           `json:",omitempty"` // only where CPUs matter
	Near      []string          `json:",omitempty"` // CPU ranges near each of Devices
	Servers   int               `json:",omitempty"` // for this task to start, by a launch file
	Scheduler bool              `json:",omitempty"`
	Config    string            `json:",omitempty"` // a digest of --config
	Flags     string            `json:",omitempty"` // those that must be the same everywhere
	Warnings  []string          `json:",omitempty"`
}

// Rules is what holds for the whole job.
type Rules struct {
	Servers int   // to spread over the nodes
	Heter   []int // heterogeneous workers in each stage after the first
	// What a launch file says the whole job has, or -1.
	JobWorkers, JobServers int
}

// Process is one process to start.
type Process struct {
	Role      Role
	Index     int   // among its role; a worker's rank
	LocalRank int   // among its role on the node
	Stage     int   `json:",omitempty"` // a heterogeneous worker's, from 2
	Device    int   // position in the task's visible list, or -1
	Sole      bool  `json:",omitempty"` // no other worker sees its GPUs
	CPUs      []int `json:",omitempty"` // its share
}

func (p Process) String() string {
	if p.Role == Worker {
		return fmt.Sprintf("rank %d", p.Index)
	}
	return fmt.Sprintf("%s %d", p.Role, p.Index)
}

// Share is one task's part of the plan.
type Share struct {
	Processes []Process
	WorldSize int     // workers in the job
	LocalSize int     // workers on this node
	Servers   int     `json:",omitempty"` // servers in the job
	Run       string  // a name for this launch that no other has
	Survey    *Survey `json:",omitempty"` // for --check, to rank 0
}

// Plan is the whole job.
type Plan struct {
	Shares   []Share // by task
	Warnings []string

	roll  rendezvous.Roll
	nodes []*node
}

type node struct {
	name  string
	tasks []*task
}

type task struct {
	Offer
	rendezvous.Member
	share *Share
}

// seat is a worker with the task that starts it.
type seat struct {
	*Process
	task *task
}

// workers lists a node's workers by local rank.
func (n *node) workers() []seat {
	var seats []seat
	for _, t := range n.tasks {
		for i := range t.Workers {
			seats = append(seats, seat{&t.share.Processes[i], t})
		}
	}
	return seats
}

// Decide makes the plan from the members' notes, which are Offers as JSON.
func Decide(roll rendezvous.Roll, rules Rules) (*Plan, error) {
	p := &Plan{Shares: make([]Share, len(roll.Members)), roll: roll}
	tasks := make([]*task, len(roll.Members))
	world := 0
	for i, m := range roll.Members {
		t := &task{Member: m, share: &p.Shares[i]}
		if i > 0 && bytes.Equal(m.Note, roll.Members[i-1].Note) { // as in most jobs
			t.Offer = tasks[i-1].Offer
		} else if err := json.Unmarshal(m.Note, &t.Offer); err != nil || !t.valid() {
			return nil, fmt.Errorf("rank %d on %s makes no sense; install the same rankshim on every node", i, m.Node)
		}
		if tasks[i] = t; t.Flags != tasks[0].Flags {
			return nil, fmt.Errorf("rank %d on %s has the flags %q, but rank 0 on %s has %q; these must be the same everywhere",
				i, m.Node, t.Flags, tasks[0].Node, tasks[0].Flags)
		}
		if m.NodeRank == len(p.nodes) {
			p.nodes = append(p.nodes, &node{name: m.Node})
		}
		p.nodes[m.NodeRank].tasks = append(p.nodes[m.NodeRank].tasks, t)
		for range t.Workers {
			t.share.Processes = append(t.share.Processes, Process{Role: Worker, Index: world})
			world++
		}
		for _, warning := range t.Warnings {
			p.warn(warning)
		}
	}
	for _, n := range p.nodes {
		seats := n.workers()
		for i, s := range seats {
			s.LocalRank = i
		}
		for _, t := range n.tasks {
			t.share.WorldSize, t.share.LocalSize = world, len(seats)
		}
		shareCPUs(seats, chooseDevices(seats))
	}
	if err := p.judgeDevices(); err != nil {
		return nil, err
	}
	p.compareConfigs()
	return p, p.addRoles(tasks, rules)
}

// MaxProcesses bounds each count that a user can give.
const MaxProcesses = 4096

func (o *Offer) valid() bool {
	count := len(o.Devices.Entries)
	return o.Workers >= 0 && o.Workers <= MaxProcesses && o.Servers >= 0 && o.Servers <= MaxProcesses &&
		(o.Devices.Names == nil || len(o.Devices.Names) == count) && (o.Near == nil || len(o.Near) == count) &&
		(o.Cards == nil || len(o.Cards) == o.Workers) &&
		!slices.ContainsFunc(o.Cards, func(card int) bool { return card < 0 || card >= count })
}

func (p *Plan) warn(text string) {
	if len(p.Warnings) < 20 && !slices.Contains(p.Warnings, text) {
		p.Warnings = append(p.Warnings, text)
	}
}

// byText groups the nodes by what describe says of them, and drops those of
// which it says nothing. The groups are in the order of their first nodes.
func (p *Plan) byText(describe func(*node) string) (texts []string, groups [][]*node) {
	index := map[string]int{}
	for _, n := range p.nodes {
		text := describe(n)
		if text == "" {
			continue
		}
		if _, known := index[text]; !known {
			index[text] = len(texts)
			texts, groups = append(texts, text), append(groups, nil)
		}
		groups[index[text]] = append(groups[index[text]], n)
	}
	return texts, groups
}

// warnByNode gives one warning for all the nodes of which the same is true.
func (p *Plan) warnByNode(describe func(*node) string, cure string) {
	texts, groups := p.byText(describe)
	for i, text := range texts {
		p.warn(text + " on " + names(groups[i]) + cure)
	}
}

func names(nodes []*node) string {
	list := make([]string, len(nodes))
	for i, n := range nodes {
		list[i] = n.name
	}
	return hostlist.Fold(list)
}

// compareConfigs looks at one task a node: under MPMD, tasks may differ on purpose.
func (p *Plan) compareConfigs() {
	_, groups := p.byText(func(n *node) string { return n.tasks[0].Config })
	if len(groups) < 2 {
		return
	}
	text := "the --config file differs between nodes: one version is on " + names(groups[0])
	for _, group := range groups[1:min(len(groups), 5)] {
		text += ", another on " + names(group)
	}
	p.warn(text + "; copy it to all, or put it on a shared file system")
}
