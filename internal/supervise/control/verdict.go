package control

// The outcome of an attempt. The JSON forms are those of verdict.json.

import (
	"strings"
	"time"

	"github.com/rankshim/rankshim/internal/hang/stall"
	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/internal/supervise/policy"
)

// StatusOwn is the exit status for rankshim's own failures, as in env(1), and
// for a lost node.
const StatusOwn = 125

// Verdict is the outcome of an attempt.
type Verdict struct {
	Status   int    `json:"status"`
	Failure  *Exit  `json:"failure,omitempty"`
	Lost     string `json:"lost,omitempty"`         // such as "ranks 2-3"
	Followed string `json:"failed_after,omitempty"` // such as "ranks 0-1, server 0"
	Stopped  string `json:"stopped,omitempty"`
	Signal   string `json:"outside_signal,omitempty"`
	Restart  bool   `json:"restart"`
	// NotRestarted says why, where a restart was asked for and would be expected.
	NotRestarted string            `json:"not_restarted,omitempty"`
	Replaced     string            `json:"replaced,omitempty"`  // such as "node2 by node9"
	BadNodes     string            `json:"bad_nodes,omitempty"` // as sbatch --exclude takes them
	Evidence     []policy.Evidence `json:"evidence,omitempty"`
	Hang         *stall.Hang       `json:"hang,omitempty"`
	FailedTwice  string            `json:"failed_twice_from,omitempty"` // a checkpoint
	PassedOver   string            `json:"passed_over,omitempty"`       // a checkpoint
	// Report is a hang's text, which is printed in place of the failure's first line.
	Report []string `json:"-"`

	hungFor   time.Duration // for the record
	hangCause string
}

// Exit is how one process ended. If nobody can be blamed, it is "the job".
type Exit struct {
	Name   string   `json:"name"`
	Role   string   `json:"role,omitempty"`
	Index  int      `json:"index"`
	Node   string   `json:"node"`
	How    string   `json:"how,omitempty"`
	Status int      `json:"status"`
	Signal string   `json:"signal,omitempty"`
	GPU    string   `json:"gpu,omitempty"`
	Log    string   `json:"log,omitempty"`
	Stderr []string `json:"stderr,omitempty"`
	Stdout []string `json:"stdout,omitempty"` // only if it was hidden, or has the reason
	// Vanished says that no end was seen: the process was lost with its task.
	Vanished bool `json:"vanished,omitempty"`
}

// Words that several failures share.
const (
	HowNotStarted = "could not start: "
	howUnkillable = "left a process that outlived SIGKILL"
)

func identify(p roster.Process, node string) Exit { return Exit{}.of(p, node) }

func (e Exit) of(p roster.Process, node string) Exit {
	e.Name, e.Role, e.Index, e.Node = p.String(), string(p.Role), p.Index, node
	return e
}

// OfChore is true of the failure of a user's Chore.
func (e Exit) OfChore() bool { return strings.HasPrefix(e.Name, "--") }

func (e Exit) with(status int, how string) Exit {
	e.Status, e.How = status, how
	return e
}

func (e Exit) vanish(why string) Exit {
	e.Vanished = true
	return e.with(StatusOwn, "vanished: "+why)
}

func (e Exit) process() roster.Process {
	return roster.Process{Role: roster.Role(e.Role), Index: e.Index}
}

// nobody is a failure that is no process's fault.
func nobody(status int, how string) Exit { return Exit{Name: "the job", Status: status, How: how} }

// spoiled is the verdict on workers that have succeeded, but whose work is not all there.
func spoiled(what string) Verdict {
	return failure(nobody(StatusOwn, "has failed after its workers succeeded: "+what))
}

func failure(e Exit) Verdict { return Verdict{Status: e.Status, Failure: &e} }
