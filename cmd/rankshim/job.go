package main

// What this task knows before the meeting: who it is, what the user overrides,
// which GPUs it sees, and what it offers to run.

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/config"
	"github.com/rankshim/rankshim/internal/discover"
	"github.com/rankshim/rankshim/internal/environ"
	"github.com/rankshim/rankshim/internal/plan"
	"github.com/rankshim/rankshim/internal/proc"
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
	if j.id, err = bootstrap.Detect(j.self); err != nil {
		return err
	}
	if j.hasMet() && j.id.Size == 1 && j.needsMeeting() { // a job of one may start a job of its own
		j.id = bootstrap.Identity{Launcher: "none", Size: 1, LocalSize: 1, Node: j.id.Node}
	}
	switch {
	case j.id.Size > 1 && (j.nnodes > 0 && j.nnodes != j.id.Size || j.nodeRank >= 0 && j.nodeRank != j.id.Rank):
		return fmt.Errorf("--nnodes and --node-rank disagree with the launcher (%s), which made this task %d of %d; "+
			"remove them, and start one task per node", j.id.Launcher, j.id.Rank, j.id.Size)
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
	j.finder = &discover.Finder{ID: j.id, Dir: j.dir, Supervised: j.supervised(), Trace: j.trace}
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
	return j.supervised() || j.check || j.needs().Endpoints || j.nnodes > 1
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
	if j.hasMet() && j.needsMeeting() {
		return fmt.Errorf("these ranks have met already, under %s; give --check, --framework and the flags that supervise "+
			"to one outermost rankshim, in its place", j.id.Launcher)
	}
	if err := j.applyOverrides(); err != nil {
		return err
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

// agreed are the variables on which all ranks must agree.
var agreed = []string{"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "NODE_RANK", "GROUP_RANK", "GROUP_WORLD_SIZE"}

func (j *job) applyOverrides() (err error) {
	if j.resolved, err = config.Resolve(j.config); err != nil {
		return err
	}
	j.warnings = append(j.warnings, j.resolved.Warnings...)
	j.env = environ.New(j.self.Env)
	for _, v := range j.resolved.Vars {
		reserved := slices.Contains(agreed, v.Name) || strings.HasPrefix(v.Name, "RANKSHIM_")
		switch {
		case reserved && !v.Overridden:
			j.warnings = append(j.warnings, fmt.Sprintf("%s in %s is not exported, because rankshim sets that variable; "+
				"read it from RANKSHIM_RESOLVED_CONFIG", v.Name, v.Source))
		case reserved && strings.HasPrefix(v.Name, "RANKSHIM_"):
			return fmt.Errorf("%s cannot be overridden; rankshim's own settings are flags, or variables set before it starts", v.Name)
		case reserved:
			return fmt.Errorf("%s cannot be overridden, because all ranks must agree on it; it follows from the launcher's tasks", v.Name)
		case v.Name == "MASTER_ADDR":
			if j.masterAddr == "" {
				j.adoptMaster(v.Source, v.Value, 0)
			}
		case v.Name == "MASTER_PORT":
			var p parser
			port := p.int(option{text: v.Value}, 1, 65535, 0)
			if p.err != nil {
				return fmt.Errorf("MASTER_PORT=%q is not a whole number from 1 to 65535", v.Value)
			} else if j.masterPort == 0 {
				j.adoptMaster(v.Source, "", port)
			}
		default:
			j.overrides = append(j.overrides, v)
		}
	}
	j.override(j.env)
	if path := j.resolved.Path(); path != "" {
		j.env.From("--config").Set("RANKSHIM_RESOLVED_CONFIG", path)
	}
	return nil
}

func (j *job) override(env *environ.Env) {
	for _, v := range j.overrides {
		env.From(v.Source).Set(v.Name, v.Value)
	}
}

func (j *job) commandOf(role plan.Role) []string {
	if argv := j.roleCommands[role]; argv != nil {
		return argv
	}
	return j.command
}

func findCommand(env *environ.Env, name string) (string, error) {
	path, set := env.Lookup("PATH")
	if !set {
		path = proc.DefaultPath
	}
	return proc.Find(name, path)
}

// findCommands fails the job before any rank has started. A dry run may be on a
// login node, which need not have the trainer.
func (j *job) findCommands() error {
	var problem error
	for _, role := range []plan.Role{plan.Worker, plan.Server, plan.Scheduler, plan.Heter} {
		if argv := j.commandOf(role); len(argv) > 0 && (role == plan.Worker || j.roleCommands[role] != nil) {
			_, err := findCommand(j.env, argv[0])
			problem = cmp.Or(problem, err)
		}
	}
	if problem != nil && j.dryRun {
		j.warnings, problem = append(j.warnings, problem.Error()), nil
	}
	return problem
}
