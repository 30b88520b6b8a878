// What NCCL and the GPUs say of a job that has stalled.

package stall

import "maps"

// Evidence may be empty, in whole or in part.
type Evidence struct {
	NCCL *Account `json:"nccl,omitempty"`
	// OldNCCL says that NCCL would answer, but was not asked, since that could crash this version.
	OldNCCL bool               `json:"old_nccl,omitempty"`
	Ranks   map[string]Witness `json:"ranks,omitempty"` // by Summary.Key
}

// Add merges what another node has found.
func (e *Evidence) Add(other Evidence) {
	if e.Ranks == nil {
		e.Ranks = map[string]Witness{}
	}
	maps.Copy(e.Ranks, other.Ranks)
	e.OldNCCL = e.OldNCCL || other.OldNCCL
	if other.NCCL != nil {
		e.NCCL = other.NCCL
	}
}

// A Witness is what a rank's own node knows of it.
type Witness struct {
	Hosts []string `json:"hosts,omitempty"` // with PID, how NCCL may know it
	PID   int      `json:"pid,omitempty"`
	Given GPU      `json:"given,omitzero"` // by its environment; the trainer may have picked another
	GPUs  []GPU    `json:"gpus,omitempty"` // all that NVML lists
}

// A GPU is unknown if it has no UUID.
type GPU struct {
	Index  int    `json:"index"` // NVML's
	UUID   string `json:"uuid"`
	Load   *Load  `json:"load,omitempty"`
	Slowed string `json:"slowed,omitempty"` // by what
}

// A Load is the percent of time in which a GPU runs a kernel, and uses its memory.
type Load struct{ Busy, Traffic int }

// waits is true of a kernel that only polls. One that computes moves data, and a host that computes leaves the GPU idle.
func (g GPU) waits() bool { return g.Load != nil && g.Load.Busy >= 50 && g.Load.Traffic < 5 }

// An Account is NCCL's, of the collectives that each process has launched.
type Account struct {
	Peers      []Peer     `json:"peers"`
	Gaps       []Gap      `json:"gaps,omitempty"`
	Mismatches []Mismatch `json:"mismatches,omitempty"`
	// Partial says that some processes or communicators are left out.
	Partial bool `json:"partial,omitempty"`
}

// A Peer is a process on one GPU, as NCCL knows it.
type Peer struct {
	Host string `json:"host"`
	PID  int    `json:"pid"`
	GPU  int    `json:"gpu"` // NVML's index
	// Its rank in its largest communicator, and that communicator's size.
	Rank int `json:"rank"`
	Of   int `json:"of"`
}

// A Gap is a collective that only some of a communicator's peers have launched.
type Gap struct {
	Kind   string `json:"kind"`
	Number uint64 `json:"number"`
	Behind []int  `json:"behind"` // positions in Peers
	Ahead  []int  `json:"ahead"`
}

// A Mismatch is peers of a communicator that have called one kind of collective, where others have called another.
type Mismatch struct {
	Called  string `json:"called"`
	Odd     []int  `json:"odd"` // positions in Peers
	Instead string `json:"instead"`
	Others  []int  `json:"others"`
}
