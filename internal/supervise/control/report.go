package control

// Who reports. A failure is told once:
//
//   - by the rendezvous's server or the coordinator, if it can be reached;
//   - by the coordinator's deputy, if the coordinator is lost;
//   - by a few ranks, if there never was a server, since any may be missing;
//   - and once more on each node, where nothing gathers the nodes' output.
//
// When a connection falls silent, neither end knows which is cut off, and each
// comes to a verdict. The one that can see more saves its verdict sooner, the
// first file stands, and only its author tells it.

import (
	"math/bits"
	"time"

	"github.com/rankshim/rankshim/bootstrap"
)

const (
	// linger keeps a quiet task alive, because mpirun ends all tasks when one fails.
	linger = time.Second
	// saveLimit is how long a verdict waits to learn whether its file was the first.
	// After that it is told, since twice is better than never.
	saveLimit = 2 * time.Second

	// After a silence, the coordinator saves first. If it has lost every other
	// node, it is probably the one cut off, so it saves last.
	coordinatorTurn = 2 * time.Second
	deputyTurn      = 5 * time.Second
	isolatedTurn    = 8 * time.Second
	// A coordinator that was frozen reads old messages first, and only then that the deputy has given up on it.
	thawedTurn = time.Second
)

// Reporter says what a rank does about a failure that all ranks find by
// themselves: it tells of it, or else it stays quiet for a while before it exits.
func Reporter(id bootstrap.Identity) (tells bool, wait time.Duration) {
	if id.Traits().SeparateLogs || id.Size <= 32 && id.LocalRank >= 0 {
		tells = id.LocalRank <= 0
	} else {
		tells = bits.OnesCount(uint(id.Rank)) <= 1 || id.Rank == id.Size-1
	}
	if !tells {
		wait = linger
	}
	return tells, wait
}

// A contest is a verdict that another task may come to as well.
type contest struct {
	attempt Attempt
	verdict Verdict
	ours    bool // to tell, if no file can decide
	apart   bool // the other's output goes elsewhere, so tell it in any case
	turn    timer
	limit   timer
}

// step reports whether the contest is over.
func (c *contest) step(s *shared, event Event) bool {
	if c.turn.fires(s.now) {
		s.do(Save{c.attempt, c.verdict})
		c.limit.start(s.now + saveLimit)
		return false
	}
	saved, answered := event.(Saved)
	if !c.limit.on || !answered && !c.limit.fires(s.now) {
		return false
	}
	if !answered || saved.Result == Written || saved.Result == Unsaved && c.ours || c.apart {
		s.do(Tell{c.attempt, c.verdict})
	}
	if saved.Result == Written {
		s.recordVerdict(c.attempt, c.verdict)
	}
	return true
}

func (c *contest) deadline() time.Duration {
	if c == nil {
		return never
	}
	return earliest(c.turn, c.limit)
}
