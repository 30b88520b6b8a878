package spec

// Where this task is in the job: from the rendezvous, or worked out without one.

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"

	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/start/environ"
	"github.com/rankshim/rankshim/internal/start/plan"
	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/internal/sys/network"
	"github.com/rankshim/rankshim/internal/sys/words"
)

// maxEndpoints bounds a dry run's list. No variable could hold a longer one.
const maxEndpoints = 1 << 18

// Placement is this task's part in one attempt. A negative number is pending.
type Placement struct {
	Runner, Restart     int
	Plan                roster.TaskPlan
	RunID               string
	NodeRank, NodeCount int
	Addr                string // this node's, on the master's network
	Interface           string // that libraries must be told to use, if any
	MasterAddr          string
	MasterPort          int
	Endpoints           []roster.Endpoint
	Checkpoint          string         // to resume from
	FirstOnNode         bool           // this task writes what the node's tasks share
	Config              *config.Result // once it has been delivered
}

// PlanLocally is for a dry run, and for ranks that have a master already. It also
// returns the warnings that this task can know of.
func (s *Spec) PlanLocally(runner int) (Placement, []string, error) {
	r, id, resources := &s.Runners[runner], s.ID, s.Resources
	visible := len(r.devices.Entries)
	onNode, _ := strconv.Atoi(s.Env.Get("SLURM_GPUS_ON_NODE"))
	private := visible == 1 || s.Traits.SlurmStep && onNode > visible
	if index, ok := words.Int(s.Env.Get("RANKSHIM_DEVICE_INDEX"), 0, visible-1); ok && s.Traits.Nested {
		resources.DeviceIndexes = []int{index}
	}
	own, warnings, err := plan.Locally(id, resources, private, r.Rules)
	if err != nil {
		return Placement{}, nil, err
	}
	if s.Traits.Nested { // the outer rankshim has warned about the GPUs already
		warnings = resources.Warnings
	}
	p := Placement{
		Runner: runner, Plan: own, RunID: s.knownRunID(), NodeRank: -1, NodeCount: -1, Addr: environ.Pending,
		FirstOnNode: id.LocalRank <= 0,
		MasterAddr:  cmp.Or(id.MasterAddr, environ.Pending), MasterPort: cmp.Or(id.MasterPort, -1),
	}
	if id.Rank == 0 || id.LocalSize == id.Size {
		p.NodeRank = 0
	}
	if id.LocalSize == id.Size {
		p.NodeCount = 1
	} else if len(id.Nodes) > 0 {
		p.NodeCount = len(id.Nodes)
	}
	if id.Size == 1 && id.MasterAddr == "" && s.Interface == "" {
		p.MasterAddr, p.Addr = network.Loopback, network.Loopback
	}
	if s.NeedsEndpoints(runner) {
		p.Endpoints, err = s.likelyEndpoints(p)
	}
	if !r.fanOut && id.LocalSize == 0 {
		p.Plan.LocalSize = -1
	}
	if !r.fanOut && id.LocalRank < 0 && id.Rank > 0 {
		p.Plan.Processes[0].LocalRank = -1
	}
	return p, warnings, err
}

// knownRunID names a launch whose ranks have a master already. An outer rankshim has
// named it. torchrun's own id outlasts restarts, but is "none" unless the user gave one.
func (s *Spec) knownRunID() string {
	if !s.Traits.AlreadyBootstrapped {
		return environ.Pending
	}
	if outer := s.Env.Get("RANKSHIM_RUN_ID"); s.Traits.Nested && outer != "" {
		return outer
	}
	facts := []string{s.ID.Job, s.Env.Get("SLURM_JOB_ID"), s.Env.Get("SLURM_STEP_ID")}
	if s.ID.Job == "none" {
		facts = append(facts, s.ID.MasterAddr, strconv.Itoa(s.ID.MasterPort))
	}
	sum := sha256.Sum256([]byte(strings.Join(facts, "\x00")))
	return fmt.Sprintf("%s-%x", s.ID.Launcher, sum[:6])
}

// likelyEndpoints lists every process of the job, with its port if the user has fixed it.
func (s *Spec) likelyEndpoints(p Placement) (all []roster.Endpoint, err error) {
	if p.Plan.WorldSize+p.Plan.Servers > maxEndpoints {
		return nil, fmt.Errorf("a list of %d endpoints cannot fit in a variable; use fewer processes", p.Plan.WorldSize+p.Plan.Servers)
	}
	counts := map[roster.Role]int{roster.Worker: p.Plan.WorldSize, roster.Server: p.Plan.Servers}
	for _, count := range s.HeterCounts {
		counts[roster.Heter] += count
	}
	if s.Resources.Scheduler {
		counts[roster.Scheduler] = 1
	}
	shift := 0 // from a rank to its local rank, if every node is like this one
	if len(p.Plan.Processes) > 0 && p.Plan.Processes[0].Role == roster.Worker {
		shift = p.Plan.LocalSize + p.Plan.Processes[0].LocalRank - p.Plan.Processes[0].Index%p.Plan.LocalSize
	}
	for _, role := range roster.Roles {
		for index := range counts[role] {
			fixed, err := s.FixedPorts(p, roster.Process{Role: role, Index: index, LocalRank: (index + shift) % max(p.Plan.LocalSize, 1)})
			if err != nil {
				return nil, err
			}
			all = append(all, roster.Endpoint{Role: role, Index: index, Addr: p.Addr, Port: append(fixed, -1)[0]})
		}
	}
	return all, nil
}

// NeedsEndpoints says whether each of a runner's processes needs a port.
func (s *Spec) NeedsEndpoints(runner int) bool { return s.Runners[runner].frameworks.Needs().Endpoints }

// FixedPorts returns the ports that the user has fixed for a process, its own first.
func (s *Spec) FixedPorts(p Placement, process roster.Process) ([]int, error) {
	r := &s.Runners[p.Runner]
	return r.frameworks.FixedPorts(r.env, s.facts(p, process))
}
