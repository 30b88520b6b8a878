package control

// What goes into events.jsonl.

import "time"

// Record is an action: add a line to the launch's record.
type Record struct {
	Event      string      `json:"event"`
	*Attempt               // its keys stand beside these
	Command    []string    `json:"command,omitempty"`
	Requeues   int         `json:"requeues,omitempty"` // of the Slurm job, before this launch
	Tasks      []TaskEntry `json:"tasks,omitempty"`
	Checkpoint *Checkpoint `json:"checkpoint,omitempty"`
	Signal     string      `json:"signal,omitempty"`
	Node       string      `json:"node,omitempty"`
	Text       string      `json:"text,omitempty"`
	Verdict    *Verdict    `json:"verdict,omitempty"`
}

// Checkpoint is the newest match of --checkpoint. It is zero if there is none.
type Checkpoint struct {
	Path  string    `json:"path,omitempty"`
	Saved time.Time `json:"saved,omitzero"`
}

// TaskEntry says what one task of an attempt runs.
type TaskEntry struct {
	Node  string `json:"node"`
	Ranks string `json:"ranks"`
}

func (s *shared) record(attempt Attempt, v Verdict) {
	if v.Report != nil {
		s.do(Record{Event: "hang", Attempt: &attempt, Node: v.Failure.Node, Text: v.Report[0]})
	}
	if v.Failure == nil {
		s.do(Record{Event: "success", Attempt: &attempt})
		return
	}
	s.do(Record{Event: "failure", Attempt: &attempt, Node: v.Failure.Node, Verdict: &v})
	if v.Replaced != "" {
		s.do(Record{Event: "replace", Attempt: &attempt, Text: v.Replaced})
	}
}
