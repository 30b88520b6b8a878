package main

// What this task knows before the meeting: who it is, what the user overrides,
// which GPUs it sees, and what it offers to run.

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/config"
	"github.com/rankshim/rankshim/internal/discover"
	"github.com/rankshim/rankshim/internal/environ"
)

// byFlags stands for the launcher when --nnodes and --node-rank place the task.
const byFlags = "flags"

type job struct {
	*settings
	self       bootstrap.Process
	id         bootstrap.Identity
	finder     *discover.Finder
	preemption *preemption

	env       *environ.Env // inherited, with the overrides
	overrides []config.Var
	resolved  *config.Result
	gpus      *gpus
	stages    []stage
	warnings  []string

	masterSource [2]string // of the user's address and port
	run          string    // see plan.Share
	restarts     int
}

func newJob(s *settings) *job {
	return &job{settings: s, preemption: watchPreemption(), masterSource: [2]string{"the meeting", "the meeting"}}
}

func (j *job) detect() (err error) {
	if !j.dryRun {
		if err := discover.AttachPMIPort(); err != nil {
			return err
		}
	}
	j.self = bootstrap.Self()
	j.self.Launcher = j.launcher
	if j.masterPort != 0 { // Kubernetes sets it to a URL if a service is called "master"
		j.self.Env = slices.DeleteFunc(j.self.Env, func(v string) bool { return strings.HasPrefix(v, "MASTER_PORT=tcp:") })
	}
	if j.id, err = bootstrap.Detect(j.self); err != nil {
		return err
	}
	if j.hasMet() && j.id.Size == 1 && j.needsMeeting() { // a job of one may start a job of its own
		j.id = bootstrap.Identity{Launcher: "none", Size: 1, LocalSize: 1, Node: j.id.Node}
	}
	switch {
	case j.id.Size > 1:
	case j.nnodes > 1 && j.nodeRank < 0:
		return fmt.Errorf("--nnodes=%d needs --node-rank, or srun or mpirun before rankshim", j.nnodes)
	case j.nodeRank >= max(j.nnodes, 1):
		return fmt.Errorf("--node-rank=%d is not below --nnodes=%d", j.nodeRank, max(j.nnodes, 1))
	case j.nnodes > 1:
		j.id = bootstrap.Identity{
			Launcher: byFlags, Rank: j.nodeRank, Size: j.nnodes, LocalRank: -1, Node: j.id.Node,
			MasterAddr: j.id.MasterAddr, MasterPort: j.id.MasterPort,
		}
	}
	if j.id.Launcher == "kubeflow" && j.nproc == onePerTask {
		err = j.takeKubeflowCount()
	}
	j.adoptMaster("inherited", j.id.MasterAddr, j.id.MasterPort)
	j.adoptMaster("flag", j.masterAddr, j.masterPort)
	j.finder = &discover.Finder{ID: j.id, Dir: j.dir, Trace: j.trace}
	j.trace("launcher %s, job %q, %d tasks", j.id.Launcher, j.id.Job, j.id.Size)
	return err
}

func (j *job) takeKubeflowCount() error {
	text := os.Getenv("PET_NPROC_PER_NODE")
	var p parser
	if text == "auto" || text == "cpu" {
		j.nproc = onePerGPUOrOne
	} else if j.nproc = p.nproc(option{text: text}); p.err != nil {
		return fmt.Errorf("PET_NPROC_PER_NODE=%q is not a count, gpu, cpu or auto", text)
	}
	return nil
}

// hasMet is true under torchrun or another rankshim.
func (j *job) hasMet() bool { return j.id.Launcher == "torchrun" || j.id.Launcher == "rankshim" }

func (j *job) needsMeeting() bool {
	return j.supervised() || j.check || j.needs().Endpoints || j.nnodes > 1 ||
		j.masterAddr != "" && j.masterAddr != os.Getenv("MASTER_ADDR") || j.masterPort != 0 && strconv.Itoa(j.masterPort) != os.Getenv("MASTER_PORT")
}

func (j *job) adoptMaster(source, addr string, port int) {
	if addr != "" {
		j.id.MasterAddr, j.masterSource[0] = addr, source
	}
	if port != 0 {
		j.id.MasterPort, j.masterSource[1] = port, source
	}
}

func (j *job) prepare() error {
	if j.nnodes > 0 && j.nnodes != j.id.Size || j.nodeRank >= 0 && j.nodeRank != j.id.Rank {
		return fmt.Errorf("--nnodes and --node-rank disagree with the launcher (%s), which made this task %d of %d; "+
			"remove them, and start one task per node", j.id.Launcher, j.id.Rank, j.id.Size)
	}
	met := j.id
	if err := j.applyOverrides(); err != nil {
		return err
	}
	if j.hasMet() && (j.needsMeeting() || j.id.MasterAddr != met.MasterAddr || j.id.MasterPort != met.MasterPort) {
		return fmt.Errorf("these ranks have met already, under %s; the master, --check, --framework and supervision "+
			"are for one outermost rankshim, in its place", j.id.Launcher)
	}
	j.self.Env = j.env.List()
	j.gpus = &gpus{job: j}
	if err := j.makeStages(); err != nil {
		return err
	}
	if err := j.findCommands(); err != nil {
		return err
	}
	j.spotMistakes()
	if j.dryRun {
		return nil
	}
	if j.logDir != "" {
		if err := os.MkdirAll(j.logDir, 0o777); err != nil {
			return fmt.Errorf("cannot use --log-dir: %w", err)
		}
	}
	return j.resolved.Write()
}
