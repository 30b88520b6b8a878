package spec

import (
	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/start/plan"
)

// StatedRunner is what a launch file, or else the flags, say of one runner.
type StatedRunner struct {
	Name      string       // PaddleRec's runner; "" for Hetu
	Framework string       // "dmlc", "paddle", or "" for PaddleRec's single engine
	Vars      []config.Var // for every role

	Workers       int    // that each task starts; -1 if the file leaves it to the launcher
	WorkerCount   string // a variable in which a platform may give the node's number of workers
	DeviceIndexes []int  // if not nil, worker i uses position DeviceIndexes[i] of the visible list
	NoGPU         bool   // the runner's device is the CPU
	Servers       int    // for the whole job (PaddleRec)

	HostServers int  // that this host starts (Hetu)
	Scheduler   bool // whether this host starts it (Hetu)

	Hosts []plan.Host // if not nil, what each task starts, in place of the counts above (heturun)

	JobWorkers, JobServers int // DMLC_NUM_WORKER and DMLC_NUM_SERVER; -1 if absent

	OneTask  bool // the engine cannot span several tasks of a launcher
	Warnings []string
}

// IsHetus is true of a Hetu file with a shared: section.
func (r StatedRunner) IsHetus() bool { return r.Framework == "dmlc" && r.Hosts == nil }

// addsRoles is true if the launch starts more than workers.
func (r StatedRunner) addsRoles() bool {
	return r.Servers > 0 || r.HostServers > 0 || r.Scheduler || r.Hosts != nil && r.Framework == "dmlc"
}
