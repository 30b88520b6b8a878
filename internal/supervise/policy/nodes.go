package policy

// Which nodes are bad. A node is bad only on evidence against that node, so that a
// bug in the trainer or in a check cannot use the spares up. For most findings that
// takes a second node which has done better. A node that has not answered has not.

import (
	"slices"
	"strings"
)

// Kind is what a Finding says of its node.
type Kind int

// The kinds of finding.
const (
	Lost         Kind = iota // its task died or fell silent, or Slurm does not reach it
	Dropped                  // its task is alive, but has given up on the coordinator
	Unkillable               // a process there has outlived SIGKILL
	FailedStart              // its task, its prolog or a check has failed, or it lacks GPUs
	GPUFault                 // NVML says so; What is such as "GPU 1 is lost"
	ECCError                 // a rank has printed one; What is set if that rank is the blamed one
	Hung                     // it has every suspect of a hang; What is their line
	OtherGPULost             // one that the job does not use; What is as for GPUFault
	NCCLError                // a rank has printed the error with which NCCL fails to start beside a lost GPU
)

// Finding is something that speaks against a node.
type Finding struct {
	Kind Kind
	Node string
	What string

	// For the verdict, after a step has failed to start.
	Name   string // of what failed, such as "rank 2"
	Status int    // if it has one of its own
}

// Evidence is what is wrong with a node's GPUs. Node is empty if several are alike in that.
type Evidence struct {
	Node string `json:"node"`
	What string `json:"what"`
}

// A judgement is what an attempt's findings come to.
type judgement struct {
	bad        []string
	unproven   []string // these failed to start, but no node has done better
	stepBroken bool     // a task is gone, so nothing more can run in this step
	evidence   []Evidence
}

func judgeNodes(rules Rules, past *Past, r Report) (j judgement) {
	condemn := func(node string) {
		if slices.Contains(past.Active, node) && !slices.Contains(past.Bad, node) {
			j.bad = appendNew(j.bad, node)
		}
	}
	for _, f := range r.Findings {
		switch {
		case f.Kind == Lost || f.Kind == Dropped:
			// A node that was replaced may lose its other tasks later.
			j.stepBroken = j.stepBroken || !slices.Contains(past.Bad, f.Node)
			if f.Kind == Lost && rules.OwnSteps {
				past.Lost = appendNew(past.Lost, f.Node)
				condemn(f.Node)
			}
		case f.Kind == FailedStart && r.Passed && slices.Contains(past.Active, f.Node):
			condemn(f.Node)
		case f.Kind == FailedStart:
			j.unproven = appendNew(j.unproven, f.Node)
		case f.Kind == GPUFault && standsOut(f, past, r):
			condemn(f.Node)
			j.evidence = appendNew(j.evidence, Evidence{f.Node, f.What})
		case f.Kind == GPUFault:
			j.evidence = appendAlike(j.evidence, f)
		case !rules.OwnSteps: // the rest are too weak to keep a job with no spares from restarting
		case f.Kind == Unkillable:
			condemn(f.Node)
		case f.Kind == Hung:
			// A bug hangs at the same line again. A faulty GPU or disk hangs anywhere.
			if before := past.HungAt[f.Node]; before != "" && before != f.What {
				condemn(f.Node)
			}
			past.HungAt[f.Node] = f.What
		}
	}
	// A GPU may recover from an ECC error, so one is worth only a spare that nothing else needs.
	for _, f := range r.Findings {
		if f.Kind == ECCError && f.What != "" && j.evidence == nil && len(past.Spare) > len(j.bad) && standsOut(f, past, r) {
			condemn(f.Node)
			j.evidence = []Evidence{{f.Node, f.What}}
		}
	}
	// Newer versions of NCCL run well beside a lost GPU. So one ends a job that could restart only once NCCL has failed there.
	for _, f := range r.Findings {
		if f.Kind != OtherGPULost || r.found(GPUFault, f.Node) {
			continue
		}
		costsNothing := len(past.Spare) > len(j.bad) || r.Restart >= rules.MaxRestarts
		proven := r.found(NCCLError, f.Node)
		switch {
		case standsOut(f, past, r) && (proven || costsNothing):
			condemn(f.Node)
			j.evidence = appendNew(j.evidence, Evidence{f.Node, f.What})
		case proven:
			j.evidence = appendAlike(j.evidence, f)
		}
	}
	return j
}

func (r Report) found(kind Kind, node string) bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Kind == kind && f.Node == node })
}

// standsOut reports whether some node has answered without the like of f. The only node of a job always stands out.
func standsOut(f Finding, past *Past, r Report) bool {
	return len(past.Active) == 1 || slices.ContainsFunc(r.Answered, func(node string) bool {
		return !slices.ContainsFunc(r.Findings, func(other Finding) bool {
			return other.Node == node && other.Kind == f.Kind && (f.Kind == ECCError || alike(other.What, f.What))
		})
	})
}

// appendAlike tells once, and of no node, a fault that several have.
func appendAlike(evidence []Evidence, f Finding) []Evidence {
	i := slices.IndexFunc(evidence, func(e Evidence) bool { return alike(e.What, f.What) })
	if i < 0 {
		return append(evidence, Evidence{f.Node, f.What})
	}
	if evidence[i].Node != f.Node {
		evidence[i].Node = ""
	}
	return evidence
}

// alike leaves out which GPU is meant, since a UUID differs on every node.
func alike(a, b string) bool {
	fault := func(what string) string {
		if rest, named := strings.CutPrefix(what, "GPU "); named {
			_, what, _ = strings.Cut(rest, " ")
		}
		return what
	}
	return fault(a) == fault(b)
}

func appendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
