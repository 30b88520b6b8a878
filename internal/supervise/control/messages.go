package control

// What supervisors and the coordinator say to each other.

import (
	"github.com/rankshim/rankshim/internal/hang/stall"
	"github.com/rankshim/rankshim/internal/start/roster"
)

// Message has exactly one field set.
type Message struct {
	// From a supervisor.
	Ready   *readyMessage  `json:"ready,omitempty"`
	Exited  *Ending        `json:"exited,omitempty"`
	Signal  *signalMessage `json:"signal,omitempty"`
	Looked  *lookedMessage `json:"looked,omitempty"`
	Warned  *Warned        `json:"warned,omitempty"`
	Clean   *cleanMessage  `json:"clean,omitempty"`
	GPUs    *GPUs          `json:"gpus,omitempty"`
	Stalled *bool          `json:"stalled,omitempty"` // see noteProgress

	// From the coordinator.
	Prepare *prepareMessage `json:"prepare,omitempty"`
	Start   *startMessage   `json:"start,omitempty"`
	Stop    *stopMessage    `json:"stop,omitempty"`
	Notice  *Notice         `json:"notice,omitempty"`
	Verdict *verdictMessage `json:"verdict,omitempty"`
	Relay   Signal          `json:"relay,omitempty"` // one that only other tasks have had
	Look    Purpose         `json:"look,omitempty"`
	AskGPUs bool            `json:"ask_gpus,omitempty"`
	Finish  bool            `json:"finish,omitempty"`
}

// Attempt names one run of the job's workers.
type Attempt struct {
	Runner  int `json:"runner"` // of a launch file, from 0
	Restart int `json:"restart"`
}

// Ports is what one task has claimed, or all of them.
type Ports struct {
	MasterPort int               `json:"master_port,omitempty"`
	Endpoints  []roster.Endpoint `json:"endpoints,omitempty"`
}

type readyMessage struct {
	Ports
	Did
	Err string `json:"error,omitempty"`
}

type startMessage struct {
	Ports
	Checkpoint string `json:"checkpoint,omitempty"`
	Patient    bool   `json:"patient,omitempty"` // see silence.go
}

type cleanMessage struct {
	Unkillable bool   `json:"unkillable,omitempty"` // something has outlived KILL
	Spoiled    string `json:"spoiled,omitempty"`    // what was lost that a plain job would have kept
}

type signalMessage struct {
	Signal Signal `json:"signal"`
	Late   bool   `json:"late,omitempty"`  // the workers were being stopped already
	Force  bool   `json:"force,omitempty"` // a second interrupt
}

type lookedMessage struct {
	Ranks    []stall.Summary `json:"ranks,omitempty"` // none if all move
	Purpose  Purpose         `json:"purpose,omitempty"`
	Evidence stall.Evidence  `json:"evidence,omitzero"`
	UsedMPI  bool            `json:"used_mpi,omitempty"`
}

type prepareMessage struct {
	Attempt     Attempt            `json:"attempt"`
	Plan        roster.TaskPlan    `json:"plan"`
	Coordinator roster.Coordinator `json:"coordinator"`
	First       bool               `json:"first,omitempty"` // of this step
	Chore       Chore              `json:"chore,omitempty"` // none if it is for other tasks
}

type stopMessage struct {
	How  stopLevel `json:"how"`
	Look Purpose   `json:"look,omitempty"` // first, unless it is Routine
	// Signals counts the signals that the coordinator had heard of from this task.
	// If the task has had another since, its report has crossed this message.
	Signals int `json:"signals"`
}

// A stopLevel says what becomes of a task's running workers. It only rises.
type stopLevel int

const (
	letRun   stopLevel = iota
	await              // they have had a signal, and may be saving a checkpoint
	termKill           // TERM, and KILL after the grace period
	killNow
)

type verdictMessage struct {
	Attempt Attempt  `json:"attempt"`
	Verdict Verdict  `json:"verdict"`
	Next    *Attempt `json:"next,omitempty"` // nil if nothing more starts
	Report  []string `json:"report,omitempty"`
	Echo    bool     `json:"echo,omitempty"` // print it here too
}
