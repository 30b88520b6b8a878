// Package policy decides what follows an attempt. [Next] is the one place that does.
// It does no I/O, reads no clock, and changes none of its arguments.
//
//	next.go    finish, restart, replace nodes or requeue
//	nodes.go   which findings make a node bad
//	resume.go  which checkpoint an attempt resumes from
//	past.go    what lasts from one attempt to the next
//	step.go    gathers the findings of a step that does not start
package policy

import (
	"slices"

	"github.com/rankshim/rankshim/internal/sys/hostlist"
)

// Rules is what the user has asked for.
type Rules struct {
	MaxRestarts int
	OwnSteps    bool // --spare-nodes: rankshim starts the steps, and so can choose their nodes
	Requeue     bool
}

// Outcome says how far an attempt has come.
type Outcome int

// The outcomes. Next is asked after every attempt that ran, before one against which
// something was found, after each search for a checkpoint, and once more when the job is over.
const (
	Succeeded Outcome = iota
	Failed
	Hindered // its workers have not started, and there are findings
	Refused  // it cannot run on any nodes, as after a signal
	Searched // for a checkpoint, just before its start
	Over     // the job has its last verdict, and nothing runs any more
)

// Report is what the coordinator knows of an attempt.
type Report struct {
	Outcome     Outcome
	Restart     int  // how many came before it
	MoreRunners bool // of a launch file

	Signalled  bool // a signal from outside is in force
	Warned     bool // of pre-emption, by USR1 or USR2
	UsedMPI    bool
	HungAtExit bool // every rank had finished its script

	Findings []Finding
	// A finding is judged by what the other nodes did.
	Passed   bool     // some node has passed the start or the check
	Answered []string // these nodes have told of all their GPUs

	Requeues int          // of the Slurm job, before this launch
	Matches  []Checkpoint // of --checkpoint
	Reviewed bool         // when the job is over: there was a search, so Matches counts
}

// Action is what the job does next.
type Action int

// The actions.
const (
	Finish     Action = iota
	Requeue           // and finish
	Restart           // which uses up one of MaxRestarts
	NextRunner        // of the launch file
	Retry             // the same attempt in a new step; no restart, since the trainer has not run
	GoOn              // with the attempt, since nothing that was found counts
)

// Decision is Next's answer, with what the verdict says of it.
type Decision struct {
	Do      Action
	NewStep bool // on the active nodes

	Replaced     string // such as "node2 by node9"
	OnTrial      bool   // that node is bad only if its spare does better
	NobodysFault bool   // the attempt was hindered alike on every node that tried
	NotRestarted string // why, where a restart would be expected
	BadNodes     string // of a job that fails, as sbatch --exclude takes them
	Evidence     []Evidence

	Resume      Checkpoint
	Refusal     string // why a search, or a requeue, ends the job
	FailedTwice string // the checkpoint from which the last two attempts have failed
	PassedOver  string // the checkpoint that the job has gone back from
}

// Next returns what follows from a report, and the job's past with that report in it.
func Next(rules Rules, past Past, r Report) (Decision, Past) {
	past = past.clone()
	if r.Outcome == Succeeded || r.Outcome == Failed {
		past.OnTrial = "" // the spare has done better
	}
	switch {
	case r.Outcome == Over:
		d := atTheEnd(rules, &past, r)
		return d, past
	case r.Outcome == Searched:
		d := afterSearch(&past, r)
		return d, past
	case r.Outcome == Succeeded && r.MoreRunners:
		past.Resuming.Failures = 0
		return Decision{Do: NextRunner}, past
	case r.Outcome == Succeeded:
		return Decision{Do: Finish, PassedOver: past.Resuming.PassedOver.Path}, past
	}

	nodes := judgeNodes(rules, &past, r)
	var d Decision // a refused attempt finishes the job
	switch r.Outcome {
	case Failed:
		d = afterFailure(rules, &past, r, nodes)
		past.Resuming.failed(nodes)
	case Hindered:
		d = beforeStart(rules, &past, nodes)
	}
	d.Evidence, d.PassedOver = nodes.evidence, past.Resuming.PassedOver.Path
	if r.Outcome == Failed && past.Resuming.Failures >= failuresToPassOver {
		d.FailedTwice = past.Resuming.From.Path
	}
	if d.Do == Finish {
		past.Bad = slices.DeleteFunc(append(past.Bad, nodes.bad...), func(node string) bool { return node == past.OnTrial })
		d.BadNodes = hostlist.Fold(past.Bad)
	}
	return d, past
}

func afterFailure(rules Rules, past *Past, r Report, nodes judgement) Decision {
	switch {
	case r.Restart >= rules.MaxRestarts || r.Signalled:
		return Decision{Do: Finish}
	case r.HungAtExit:
		return Decision{Do: Finish, NotRestarted: "every rank had finished its script, and hung only while exiting"}
	case nodes.stepBroken && !rules.OwnSteps:
		return Decision{Do: Finish}
	case len(nodes.bad) > len(past.Spare):
		return noSpare(rules)
	case r.UsedMPI && !rules.OwnSteps:
		return Decision{Do: Finish, NotRestarted: "the trainer uses MPI, which cannot start twice under one launcher; " +
			"run the launcher again, or under Slurm use --spare-nodes=0 in place of srun"}
	}
	// A new step is all that --spare-nodes=0 has to offer, so it always gets one.
	newStep := rules.OwnSteps && (nodes.bad != nil || nodes.stepBroken || r.UsedMPI || !past.HadSpares)
	return Decision{Do: Restart, NewStep: newStep, Replaced: past.replace(nodes.bad)}
}

func beforeStart(rules Rules, past *Past, nodes judgement) Decision {
	switch {
	case nodes.stepBroken && !rules.OwnSteps:
		return Decision{Do: Finish}
	case len(nodes.bad) > len(past.Spare):
		return noSpare(rules)
	case nodes.bad != nil || nodes.stepBroken:
		return Decision{Do: Retry, NewStep: true, Replaced: past.replace(nodes.bad)}
	case nodes.unproven == nil:
		return Decision{Do: GoOn}
	// What fails on several nodes alike is no node's fault. A lone node can be compared with one spare.
	case len(nodes.unproven) == 1 && len(past.Spare) > 0 && past.OnTrial == "":
		past.OnTrial = nodes.unproven[0]
		return Decision{Do: Retry, NewStep: true, Replaced: past.replace(nodes.unproven), OnTrial: true}
	}
	return Decision{Do: Finish, NobodysFault: true, NotRestarted: "no node has done better, so none is to blame"}
}

func afterSearch(past *Past, r Report) Decision {
	before := past.Resuming.PassedOver
	chosen, refusal := past.Resuming.choose(r)
	if refusal != "" {
		return Decision{Do: Finish, Refusal: refusal}
	}
	d := Decision{Do: GoOn, Resume: chosen}
	if now := past.Resuming.PassedOver; !now.is(before) {
		d.PassedOver = now.Path
	}
	return d
}

func atTheEnd(rules Rules, past *Past, r Report) Decision {
	if !rules.Requeue || !r.Warned {
		return Decision{Do: Finish}
	}
	if r.Reviewed {
		if refusal := past.Resuming.whyNoRequeue(r); refusal != "" {
			return Decision{Do: Finish, Refusal: refusal}
		}
	}
	return Decision{Do: Requeue}
}

func noSpare(rules Rules) Decision {
	switch {
	case rules.OwnSteps:
		return Decision{Do: Finish, NotRestarted: "no spare node is left"}
	case rules.MaxRestarts > 0:
		return Decision{Do: Finish, NotRestarted: "a node is bad, and without --spare-nodes none can replace it"}
	}
	return Decision{Do: Finish}
}
