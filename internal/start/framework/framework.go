// Package framework sets the variables that training frameworks read. What is
// harmless to other programs is set always; the rest waits for --framework.
//
// To add one, write a file like its neighbours and add it to the table.
package framework

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/start/environ"
	"github.com/rankshim/rankshim/internal/start/roster"
)

var table = []*Framework{
	&launcherRanks, &pytorch, &lightning, &accelerate, &deepspeed, &megatron, &jax, &tensorflow, &paddle, &dmlc, &torchrunBelow,
}

// Framework is what one framework needs. Every field may be left out.
type Framework struct {
	Name      string
	Endpoints bool // every process needs a port, and all need the list
	Servers   bool // it can have parameter servers
	Scheduler bool // it has a scheduler
	Heter     bool // it can have heterogeneous stages
	// Chief says that a job with servers ends with rank 0; the others only serve.
	Chief bool

	purpose string                           // for --dry-run, if it has no name
	always  func(*environ.Env, *Facts)       // for every worker
	asked   func(*environ.Env, *Facts) error // for every process, under --framework
	// ports gives the ports that the user has fixed for a process, its own first.
	ports func(*environ.Env, *Facts) ([]int, error)
	// inherited finds a job that the environment describes already.
	inherited func(get func(string) string) *Inherited
}

// Facts describes one process. A negative number is pending.
type Facts struct {
	roster.Process
	Plan                 roster.TaskPlan
	NodeRank, NodeCount  int
	MasterAddr           string
	MasterPort           int
	RunID                string
	Launcher             bootstrap.Traits
	FanOut               bool     // the launcher's numbers are the task's, not this worker's
	Nested               bool     // an outer rankshim has set variables for another job
	HiddenRanks          bool     // the launcher's numbers do not fit this worker, or will not reach it
	OnePerNode           bool     // the job has several nodes, and one worker on each
	NoNNODES             bool     // that variable would make the trainer start workers of its own
	OnCPUs               bool     // several ranks train, and the node has no accelerator of any make
	PaddlesGloo          bool     // the script calls Paddle's collectives
	KeptRole             bool     // it is one process of an inherited job
	Visible              int      // how many GPUs the task sees
	LaunchFileVars       []string // the variables that a launch file has set
	Endpoints            []roster.Endpoint
	HeterCounts          []int
	HeterDevices         []string
	Restart, MaxRestarts int
	Warn                 func(string)
}

// Names returns what --framework accepts.
func Names() []string {
	var names []string
	for _, f := range table {
		if f.Name != "" {
			names = append(names, f.Name)
		}
	}
	return names
}

// Set is the frameworks that the user asked for.
type Set []*Framework

// Choose looks names up.
func Choose(names []string) (Set, error) {
	for _, name := range names {
		if !slices.Contains(Names(), name) {
			return nil, fmt.Errorf("unknown framework %q; choose from %s", name, strings.Join(Names(), ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(table), func(f *Framework) bool { return !slices.Contains(names, f.Name) }), nil
}

// Needs merges the needs of the set, and joins its names with commas.
func (s Set) Needs() Framework {
	var all Framework
	for _, f := range s {
		all = Framework{
			Name:      strings.TrimPrefix(all.Name+","+f.Name, ","),
			Endpoints: all.Endpoints || f.Endpoints, Servers: all.Servers || f.Servers,
			Scheduler: all.Scheduler || f.Scheduler, Heter: all.Heter || f.Heter, Chief: all.Chief || f.Chief,
		}
	}
	return all
}

// Defaults sets what every worker gets.
func Defaults(env *environ.Env, facts *Facts) {
	for _, f := range table {
		if f.always != nil {
			f.always(env.From(f.source()), facts)
		}
	}
}

// Apply sets what was asked for.
func (s Set) Apply(env *environ.Env, facts *Facts) error {
	for _, f := range s {
		if f.asked != nil {
			if err := f.asked(env.From(f.source()), facts); err != nil {
				return fmt.Errorf("--framework=%s: %w", f.Name, err)
			}
		}
	}
	return nil
}

// FixedPorts returns the ports that the user has fixed for a process, if any.
// The first is its endpoint's.
func (s Set) FixedPorts(env *environ.Env, facts *Facts) ([]int, error) {
	for _, f := range s {
		if f.ports != nil {
			if ports, err := f.ports(env, facts); ports != nil || err != nil {
				return ports, err
			}
		}
	}
	return nil, nil
}

func (f *Framework) source() string {
	if f.Name == "" {
		return f.purpose
	}
	return "for " + f.Name
}
