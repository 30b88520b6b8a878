// Package bootstrap tells a process who it is in a distributed job: its rank,
// the job's size and identity, its node and its GPU.
//
// Only [Self], and what it returns, looks at the machine; the rest turns values
// into values. The innermost launcher wins and supplies every value. A launcher's
// environment that is half set or malformed is an error, never a job of one.
package bootstrap

import (
	"cmp"
	"fmt"
	"strings"
)

// Identity is a process's place in its job, as its launcher tells it.
type Identity struct {
	Launcher   string   // one of [Launchers], or "rankshim" inside a job that rankshim started
	Job        string   // equal on all ranks, different between jobs; empty if the launcher gives none
	Rank, Size int      // 0 <= Rank < Size
	LocalRank  int      // -1 if the launcher does not say
	LocalSize  int      // 0 if the launcher does not say
	Node       string   // the launcher's name for this node, else the host name
	Nodes      []string // the job's nodes, if the launcher lists them
	MasterAddr string   // inherited from the user, or empty
	MasterPort int      // inherited from the user, or 0
	Warning    string   // set if this is probably not the job that the user meant
	Note       string   // set if it may not be; to be told before waiting for other ranks
	Alone      Alone    // of a job of one: how sure that is
}

// A launcher is one way of being started.
type launcher struct {
	name string
	// marks are variables of which any one means that the launcher was here.
	marks []string
	// present, if set, replaces that test.
	present func(*reader) bool
	read    func(*reader) Identity
	traits  Traits
}

// launchers is in order of precedence: whatever may run inside another, or
// sets another's variables too, comes before it.
var launchers = []*launcher{
	&torchrun, &jsrun, &openMPI, &mvapich2, &hydra, &flux, &pals, &slurm, &kubeflow, &plain,
	&jaxRuntime, &sageMaker, &skyPilot, &htCondor, &kubernetes, &none,
}

// Launchers returns the names that [Process.Launcher] accepts.
func Launchers() []string {
	names := make([]string, len(launchers))
	for i, l := range launchers {
		names[i] = l.name
	}
	return names
}

// Detect works out the identity of p.
func Detect(p Process) (Identity, error) {
	r := newReader(p)
	l, err := choose(r)
	if err != nil {
		return Identity{}, err
	}
	id := l.read(r)
	id.Launcher = l.name
	id.Node = cmp.Or(id.Node, p.Hostname)
	id.MasterAddr = cmp.Or(id.MasterAddr, r.get("MASTER_ADDR"))
	if id.MasterPort == 0 {
		id.MasterPort = r.port("MASTER_PORT")
	}
	if l.traits.SeparateLogs && id.Rank == 0 && id.Size > 1 && !inStep(r) && slurmAllocation(r).size != "" {
		id.Note = NoSrun
	}
	if r.err != nil {
		return Identity{}, r.err
	}
	return id, nil
}

func choose(r *reader) (*launcher, error) {
	if nested.present(r) && r.Launcher != none.name {
		return &nested, nil
	}
	forgetOuterJob(r)
	if r.Launcher == "" || r.Launcher == slurm.name {
		forgetEnrootHook(r)
	}
	if r.Launcher == "" {
		forgetOutsideSlurm(r)
	}
	for _, l := range launchers {
		if r.Launcher == l.name || r.Launcher == "" && l.here(r) {
			return l, nil
		}
	}
	return nil, fmt.Errorf("unknown launcher %q; choose from %s", r.Launcher, strings.Join(Launchers(), ", "))
}

func (l *launcher) here(r *reader) bool {
	if l.present != nil {
		return l.present(r)
	}
	return r.first(l.marks...) != ""
}
