package control

import "github.com/rankshim/rankshim/internal/supervise/policy"

// What goes into events.jsonl.

// Record is an action: add a line to the launch's record.
type Record struct {
	Event      string             `json:"event"`
	*Attempt                      // its keys stand beside these
	Format     int                `json:"format,omitempty"`
	Command    []string           `json:"command,omitempty"`
	Job        string             `json:"job,omitempty"`           // Slurm's id, which a requeue keeps
	Element    string             `json:"array_element,omitempty"` // such as 41_3
	Requeues   int                `json:"requeues,omitempty"`      // of the Slurm job, before this launch
	Tasks      []TaskEntry        `json:"tasks,omitempty"`
	Checkpoint *policy.Checkpoint `json:"checkpoint,omitempty"`
	Signal     string             `json:"signal,omitempty"`
	Node       string             `json:"node,omitempty"`
	Text       string             `json:"text,omitempty"`
	Hung       float64            `json:"hung_seconds,omitempty"`
	Cause      string             `json:"cause,omitempty"` // of a hang
	Verdict    *Verdict           `json:"verdict,omitempty"`
	Amends     bool               `json:"amends,omitempty"` // it takes the place of the attempt's earlier verdict
}

// TaskEntry says what one task of an attempt runs.
type TaskEntry struct {
	Node  string `json:"node"`
	Ranks string `json:"ranks"`
}

func (s *shared) record(a Save) {
	attempt, v := a.Attempt, a.Verdict
	if v.Report != nil {
		s.do(Record{Event: "hang", Attempt: &attempt, Node: v.Failure.Node, Text: v.Report[0], Hung: v.hungFor.Seconds(), Cause: v.hangCause})
	}
	if v.Failure == nil {
		s.do(Record{Event: "success", Attempt: &attempt})
		return
	}
	s.do(Record{Event: "failure", Attempt: &attempt, Node: v.Failure.Node, Verdict: &v, Amends: a.Amends})
	if v.Replaced != "" {
		s.do(Record{Event: "replace", Attempt: &attempt, Text: v.Replaced})
	}
}
