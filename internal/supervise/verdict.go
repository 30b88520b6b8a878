package supervise

// Who failed first. Times alone can mislead: a rank closes its sockets before
// it is seen to exit, and its peers may die of that sooner. So a rank whose last
// words tell of a lost peer is blamed last, and among failures close in time, a
// crash or a kill comes before an exit.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rankshim/rankshim/internal/hostlist"
)

const closeInTime = time.Second

// Exit is how one process ended. Its JSON form is in verdict.json.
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
	Stdout []string `json:"stdout,omitempty"` // only if it was hidden

	At      time.Duration `json:"at,omitempty"`
	Stopped bool          `json:"stopped,omitempty"` // it ended after we told it to
}

func (e Exit) String() string {
	if e.Node == "" {
		return e.Name + " " + e.How
	}
	return e.Name + " on " + e.Node + " " + e.How
}

// Verdict is the outcome of an attempt. Its JSON form is verdict.json.
type Verdict struct {
	Status   int    `json:"status"`
	Failure  *Exit  `json:"failure,omitempty"`
	Followed string `json:"failed_after,omitempty"` // such as "ranks 0-1, server 0"
	Stopped  string `json:"stopped,omitempty"`
	Signal   string `json:"outside_signal,omitempty"`
	Restart  bool   `json:"restart"`

	// This task has had a signal that asks the job to end, maybe after the verdict.
	AskedToEnd bool `json:"-"`
	// If the referee's host is lost, each task has come to the verdict by itself.
	HostLost bool   `json:"-"`
	HostRank int    `json:"-"`
	HostNode string `json:"-"`

	restartable bool
}

func blame(tasks []record) Verdict {
	var failed, lost, stopped []Exit
	for _, r := range tasks {
		if r.lost != nil {
			lost = append(lost, *r.lost)
			continue
		}
		for _, e := range r.exits {
			if e.At += r.offset; e.Stopped {
				stopped = append(stopped, e)
			} else if e.Status != 0 {
				failed = append(failed, e)
			}
		}
	}
	v := Verdict{restartable: len(lost) == 0}
	suspects := slices.Concat(failed, lost)
	if len(suspects) == 0 { // a second Ctrl-C: we killed them all ourselves
		suspects = []Exit{{Name: "the job", Status: 130, How: "was killed by a second interrupt"}}
	}
	first := firstFailure(suspects)
	v.Status, v.Stopped = first.Status, nameAll(stopped)
	v.Followed = nameAll(slices.DeleteFunc(failed, func(e Exit) bool { return e.Name == first.Name }))
	first.At = 0 // it means nothing outside this process
	v.Failure = &first
	return v
}

func firstFailure(suspects []Exit) Exit {
	if own := slices.DeleteFunc(slices.Clone(suspects), func(e Exit) bool { return lostPeer(e.Stderr) && !e.crashed() }); len(own) > 0 {
		suspects = own
	}
	slices.SortStableFunc(suspects, func(a, b Exit) int { return cmp.Compare(a.At, b.At) })
	for _, e := range suspects {
		if e.crashed() && e.At-suspects[0].At < closeInTime {
			return e
		}
	}
	return suspects[0]
}

// crashed leaves out ABRT and PIPE, which are how peers react to a loss.
// A task that vanished has no role.
func (e Exit) crashed() bool {
	return e.Role == "" || slices.Contains([]string{"SIGKILL", "SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE"}, e.Signal)
}

// lostPeer knows the words of the C library, Gloo, NCCL and gRPC.
func lostPeer(stderr []string) bool {
	text := strings.ToLower(strings.Join(stderr, "\n"))
	return slices.ContainsFunc([]string{
		"connection reset", "connection closed by", "connection was likely closed", "broken pipe",
		"remote process exited", "socket closed",
	}, func(words string) bool { return strings.Contains(text, words) })
}

// nameAll writes "ranks 0-2, server 1".
func nameAll(exits []Exit) string {
	var roles []string
	indexes := map[string][]int{}
	for _, e := range exits {
		role, _, _ := strings.Cut(e.Name, " ")
		if indexes[role] == nil {
			roles = append(roles, role)
		}
		indexes[role] = append(indexes[role], e.Index)
	}
	for i, role := range roles {
		plural := ""
		if len(indexes[role]) > 1 {
			plural = "s"
		}
		roles[i] = fmt.Sprintf("%s%s %s", role, plural, hostlist.Ranges(indexes[role]))
	}
	return strings.Join(roles, ", ")
}
