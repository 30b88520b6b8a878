package spares

// A step, from its srun to the end of its rendezvous. srun stays while any task does,
// and tells only its user that one has gone. So a node that is late is asked whether
// it still has its tasks, and a failed start is traced to the nodes that caused it.

import (
	"slices"
	"time"
)

// firstLook is how long after the last arrival a node counts as late.
const firstLook = time.Second

// Fault is evidence against a node.
type Fault struct {
	Name, Node string // of what failed, such as "rank 2"
	Why        string
	Status     int  // if it has one of its own
	Lost       bool // Slurm does not reach the node
}

// Finding is what a node has answered.
type Finding struct {
	Node    string
	Reached bool
	Tasks   int // of the step, that still run; -1 if it did not say
}

// Start follows one step. Its times are since srun began.
type Start struct {
	pool        *Pool
	nodeTimeout time.Duration
	nodes       map[string]*arrivals
	faults      []Fault
	died        bool
	next, pause time.Duration // of the looks
}

type arrivals struct {
	tasks, of int
	gone      int // looks in a row that found none on its way
}

// Start begins a step on the active nodes.
func (p *Pool) Start(nodeTimeout time.Duration) *Start {
	s := &Start{pool: p, nodeTimeout: nodeTimeout, nodes: map[string]*arrivals{}, next: nodeTimeout, pause: nodeTimeout}
	for _, node := range p.Active {
		s.nodes[node] = &arrivals{of: 1}
	}
	return s
}

// Arrived notes a task at the rendezvous, and how many its node has, if it says.
func (s *Start) Arrived(now time.Duration, node string, of int) {
	if n := s.nodes[node]; n != nil {
		n.tasks, n.of = n.tasks+1, max(n.of, of)
	}
	// A large step starts slowly, and more nodes than there are spares could not be replaced.
	if len(s.Late()) <= max(len(s.pool.Spare), 1) {
		s.next, s.pause = now+firstLook, firstLook
	}
}

// Failed notes a task that has brought an error, or died.
func (s *Start) Failed(f Fault, died bool) {
	if s.died = s.died || died; !s.hasFault(f.Node) {
		s.faults = append(s.faults, f)
	}
}

func (s *Start) hasFault(node string) bool {
	return slices.ContainsFunc(s.faults, func(f Fault) bool { return f.Node == node })
}

// Late lists the nodes that have tasks yet to arrive.
func (s *Start) Late() []string {
	return slices.DeleteFunc(slices.Clone(s.pool.Active), func(node string) bool { return s.nodes[node].tasks >= s.nodes[node].of })
}

// NextLook says when to ask, and whom.
func (s *Start) NextLook() (time.Duration, []string) { return s.next, s.orSpares(s.Late()) }

// orSpares adds them if no other node would show that Slurm works.
func (s *Start) orSpares(nodes []string) []string {
	if len(nodes) == len(s.pool.Active) {
		return append(nodes, s.pool.Spare...)
	}
	return nodes
}

// Looked takes their answers. One that seems to have lost its tasks may only have been slow to start them.
func (s *Start) Looked(now time.Duration, findings []Finding) {
	s.pause = min(2*s.pause, s.nodeTimeout)
	for _, f := range findings {
		n := s.nodes[f.Node]
		if n == nil { // a spare
			continue
		}
		if n.gone++; !f.Reached || f.Tasks < 0 || f.Tasks > n.tasks || n.tasks >= n.of {
			n.gone = 0
		}
		switch {
		case n.gone == 1:
			s.pause = firstLook / 2
		case n.gone > 1:
			s.Failed(Fault{Name: "rankshim", Node: f.Node, Why: "its task ended before the rendezvous; see srun's message"}, true)
		case !f.Reached && now >= s.nodeTimeout && n.tasks < n.of && s.othersAnswer(findings):
			s.Failed(unreachable(f.Node), true)
		}
	}
	s.next = now + s.pause
}

// othersAnswer is false if it may be Slurm that does not.
func (s *Start) othersAnswer(findings []Finding) bool {
	return len(s.Late()) < len(s.pool.Active) || slices.ContainsFunc(findings, func(f Finding) bool { return f.Reached })
}

func unreachable(node string) Fault {
	return Fault{Name: "rankshim", Node: node, Why: "Slurm does not reach it", Lost: true}
}

// Hopeless says that the rendezvous need not wait for the rest.
func (s *Start) Hopeless() bool { return s.died || s.faults != nil && s.passed() }

func (s *Start) passed() bool {
	return slices.ContainsFunc(s.pool.Active, func(node string) bool { return s.nodes[node].tasks >= s.nodes[node].of && !s.hasFault(node) })
}

// Suspects lists the nodes to ask once more after a failure, given those that the rendezvous has missed.
func (s *Start) Suspects(missed []string) []string {
	if s.died { // srun ends all tasks when it cannot start one
		missed = append(s.Late(), missed...)
	}
	return s.orSpares(slices.DeleteFunc(slices.Clone(s.pool.Active), func(node string) bool {
		lost := slices.ContainsFunc(s.faults, func(f Fault) bool { return f.Node == node && f.Lost })
		return lost || !slices.Contains(missed, node) && (!s.died || !s.hasFault(node))
	}))
}

// Judge says which nodes have made the start fail, and whether another has shown
// that it need not. missed are those that it gave up on, for the reason why.
func (s *Start) Judge(findings []Finding, missed []string, why string) (faults []Fault, passed bool) {
	for _, f := range findings {
		if !f.Reached && slices.Contains(s.pool.Active, f.Node) && s.othersAnswer(findings) {
			faults = append(faults, unreachable(f.Node))
		}
	}
	// A lost node explains the other deaths.
	faults = append(faults, slices.DeleteFunc(slices.Clone(s.faults), func(f Fault) bool { return !f.Lost })...)
	if faults != nil {
		return faults, true
	}
	if s.faults == nil {
		for _, node := range missed {
			s.Failed(Fault{Name: "rankshim", Node: node, Why: why}, false)
		}
	}
	return s.faults, s.died || s.passed()
}
