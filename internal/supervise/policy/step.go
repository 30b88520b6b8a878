package policy

// A step, from its srun to the end of its rendezvous. srun stays while any task does,
// and tells only its user that one has gone. So a node that is late is asked whether
// it still has its tasks, and a failed start is traced to findings for Next.

import (
	"slices"
	"time"
)

// firstLook is how long after the last arrival a node counts as late.
const firstLook = time.Second

// Answer is what Slurm says of a node.
type Answer struct {
	Node    string
	Reached bool
	Tasks   int // of the step, that still run; -1 if it did not say
}

// Step follows one step's start. Its times are since srun began.
type Step struct {
	active, spare []string
	nodeTimeout   time.Duration

	nodes       map[string]*arrivals
	findings    []Finding
	died        bool
	next, pause time.Duration // of the looks
}

type arrivals struct {
	tasks, of int
	gone      int // looks in a row that found none on its way
}

func (a *arrivals) complete() bool { return a.tasks >= a.of }

// NewStep begins a step on the active nodes.
func NewStep(past Past, nodeTimeout time.Duration) *Step {
	s := &Step{
		active: past.Active, spare: past.Spare, nodeTimeout: nodeTimeout,
		nodes: map[string]*arrivals{}, next: nodeTimeout, pause: nodeTimeout,
	}
	for _, node := range s.active {
		s.nodes[node] = &arrivals{of: 1}
	}
	return s
}

// Arrived notes a task at the rendezvous, and how many its node has, if it says.
func (s *Step) Arrived(now time.Duration, node string, of int) {
	if n := s.nodes[node]; n != nil {
		n.tasks, n.of = n.tasks+1, max(n.of, of)
	}
	// A large step starts slowly, and more nodes than there are spares could not be replaced.
	if len(s.Late()) <= max(len(s.spare), 1) {
		s.next, s.pause = now+firstLook, firstLook
	}
}

// Failed notes a task that has brought an error, or died.
func (s *Step) Failed(f Finding, died bool) {
	s.died = s.died || died
	if !s.hasFinding(f.Node) {
		s.findings = append(s.findings, f)
	}
}

func (s *Step) hasFinding(node string) bool {
	return slices.ContainsFunc(s.findings, func(f Finding) bool { return f.Node == node })
}

// Late lists the nodes that have tasks yet to arrive.
func (s *Step) Late() []string {
	return slices.DeleteFunc(slices.Clone(s.active), func(node string) bool { return s.nodes[node].complete() })
}

// NextLook says when to ask Slurm, and about which nodes.
func (s *Step) NextLook() (time.Duration, []string) { return s.next, s.withWitnesses(s.Late()) }

// withWitnesses adds the spares when every active node is in doubt. If a spare answers, Slurm itself works.
func (s *Step) withWitnesses(nodes []string) []string {
	if len(nodes) == len(s.active) {
		return append(nodes, s.spare...)
	}
	return nodes
}

// Looked takes Slurm's answers. A node that seems to have lost its tasks may only have been slow to start them.
func (s *Step) Looked(now time.Duration, answers []Answer) {
	s.pause = min(2*s.pause, s.nodeTimeout)
	for _, a := range answers {
		n := s.nodes[a.Node]
		if n == nil { // a spare
			continue
		}
		n.gone++
		if !a.Reached || a.Tasks < 0 || a.Tasks > n.tasks || n.complete() {
			n.gone = 0
		}
		switch {
		case n.gone == 1:
			s.pause = firstLook / 2
		case n.gone > 1:
			s.Failed(failedStart(a.Node, "its task ended before the rendezvous; see srun's message"), true)
		case !a.Reached && now >= s.nodeTimeout && !n.complete() && s.slurmWorks(answers):
			s.Failed(Unreachable(a.Node), true)
		}
	}
	s.next = now + s.pause
}

func (s *Step) slurmWorks(answers []Answer) bool {
	return len(s.Late()) < len(s.active) || slices.ContainsFunc(answers, func(a Answer) bool { return a.Reached })
}

// Unreachable is the finding against a node that Slurm does not reach.
func Unreachable(node string) Finding {
	return Finding{Kind: Lost, Name: "rankshim", Node: node, What: "Slurm does not reach it"}
}

// Hopeless says that the rendezvous need not wait for the rest.
func (s *Step) Hopeless() bool { return s.died || s.findings != nil && s.passed() }

func (s *Step) passed() bool {
	return slices.ContainsFunc(s.active, func(node string) bool { return s.nodes[node].complete() && !s.hasFinding(node) })
}

// Suspects lists the nodes to ask about once more after a failure, given those that the rendezvous has missed.
func (s *Step) Suspects(missed []string) []string {
	if s.died { // srun ends all tasks when it cannot start one
		missed = append(s.Late(), missed...)
	}
	return s.withWitnesses(slices.DeleteFunc(slices.Clone(s.active), func(node string) bool {
		lost := slices.Contains(s.findings, Unreachable(node))
		return lost || !slices.Contains(missed, node) && (!s.died || !s.hasFinding(node))
	}))
}

// Findings says which nodes have made the start fail, and whether another has passed it.
// missed are the nodes that the rendezvous gave up on, for the reason why.
func (s *Step) Findings(answers []Answer, missed []string, why string) (findings []Finding, passed bool) {
	for _, a := range answers {
		if !a.Reached && slices.Contains(s.active, a.Node) && s.slurmWorks(answers) {
			findings = append(findings, Unreachable(a.Node))
		}
	}
	// A lost node explains the other deaths.
	findings = append(findings, slices.DeleteFunc(slices.Clone(s.findings), func(f Finding) bool { return f.Kind != Lost })...)
	if findings != nil {
		return findings, true
	}
	if s.findings == nil {
		for _, node := range missed {
			s.Failed(failedStart(node, why), false)
		}
	}
	return s.findings, s.died || s.passed()
}
