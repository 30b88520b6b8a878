// Package spec turns what the user asked for into the processes to start. It
// does no I/O, and goes in four steps, each of which returns a new value:
//
//	Identify        settings and the launcher's identity -> Task
//	Task.Override   the user's variables and config      -> Task
//	NewSpec         the launch file and the machine      -> Spec
//	Spec.Trainers   this task's part of the plan         -> arguments and environments
//
// The flags describe one runner; a launch file is another way to say the same,
// and may describe several to run in turn.
package spec

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/start/environ"
	"github.com/rankshim/rankshim/internal/start/flags"
	"github.com/rankshim/rankshim/internal/start/framework"
	"github.com/rankshim/rankshim/internal/start/inner"
	"github.com/rankshim/rankshim/internal/start/plan"
	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/internal/sys/network"
)

// Machine is what has been found out about this node.
type Machine struct {
	Devices bootstrap.Devices
	Near    []string // with --bind-cpus, the CPU ranges near each device
	Cores   [][]int
	// DriverError is why the driver could not list the GPUs, and NoDriver that this
	// build cannot ask.
	DriverError error
	NoDriver    bool
	WorkDir     string
	// TooLong is the variable, if any, that lists more GPUs than the driver shows.
	TooLong    string
	Interfaces []network.BadSetting
	// NoAccelerator is true if the node has none of any make.
	NoAccelerator bool
	LockedMemory  string // its limit, if that is too low for the node's InfiniBand
	Program       string // the bytes of the command's program, if the config is to reach it in another way than by an argument
	ReadConfig    func(path string) (map[string]string, error)
	// Find looks a command up in an environment's PATH.
	Find func(name string, env *environ.Env) (string, error)
}

// Spec is all that a task knows before the rendezvous.
type Spec struct {
	Task
	Runners []Runner
	// Resources covers all the runners, and has the task's warnings.
	Resources plan.TaskResources

	nodeFiles map[string]string // by flag; see NodeCommand
	workDir   string
	byFolder  bool // see config.Delivery
	onCPUs    bool // see framework.Facts

	launchers   []*inner.Launcher // that the command may run
	told        *inner.Launcher   // the one that is told the job's shape
	startsTasks bool              // the command runs srun or the like, on purpose
}

var nodeFlags = []string{"--before", "--health-check"}

// Runner is one job to plan and run.
type Runner struct {
	Name  string
	Rules plan.Rules

	vars       []config.Var
	frameworks framework.Set
	workers    int
	fanOut     bool
	noGPU      bool
	keptRole   bool // it is one process of an inherited job
	devices    bootstrap.Devices
	env        *environ.Env
	files      map[roster.Role]string // each role's command
}

// NewSpec takes the launch file's runners, or none if there is no file.
func NewSpec(t Task, stated []StatedRunner, m Machine) (*Spec, error) {
	if t.Nodes > 0 && t.Nodes != t.ID.Size || t.NodeRank >= 0 && t.NodeRank != t.ID.Rank {
		return nil, fmt.Errorf("--nnodes and --node-rank disagree with the launcher (%s), which made this task %d of %d; "+
			"remove them, and start one task per node", t.ID.Launcher, t.ID.Rank, t.ID.Size)
	}
	if stated == nil {
		stated = []StatedRunner{{Workers: -1, Servers: t.Servers, Scheduler: t.Needs().Scheduler, JobWorkers: -1, JobServers: -1}}
	}
	s := &Spec{Task: t, workDir: m.WorkDir, nodeFiles: map[string]string{}}
	for _, flag := range nodeFlags {
		var err error
		if argv := t.NodeCommand(flag); argv != nil && !t.DryRun {
			if s.nodeFiles[flag], err = m.Find(argv[0], t.Env); err != nil {
				return nil, fmt.Errorf("%s: %w", flag, err)
			}
		}
	}
	if err := t.checkGPUCount(m); err != nil {
		return nil, err
	}
	warnings := slices.Concat(t.Warnings, t.driverWarnings(m), t.lacksXPUs(m))
	var all []plan.TaskResources
	for i, file := range stated {
		file, err := t.completeRunner(file, len(m.Devices.Entries))
		if err != nil {
			return nil, err
		}
		r, resources, err := t.newRunner(file, m)
		if err != nil {
			return nil, err
		}
		notes, err := t.judgeHetusLauncher(file, r)
		if err != nil {
			return nil, err
		}
		t.Notes = slices.Concat(t.Notes, notes)
		// A dry run may be on a login node, which need not have the trainer.
		r.files, err = t.findCommands(r.env, m)
		if err != nil && !t.DryRun {
			return nil, err
		} else if err != nil {
			warnings = append(warnings, err.Error())
		}
		r.Rules.Runner = i
		s.Runners, all, warnings = append(s.Runners, r), append(all, resources), append(warnings, file.Warnings...)
	}
	s.Resources = all[0]
	s.Resources.Later, s.Resources.Settings = all[1:], t.agreement()
	s.Resources.Devices, s.Resources.Near, s.Resources.Cores = m.Devices, m.Near, m.Cores
	s.Resources.Virtual, s.Resources.Bind = t.VirtualLocalRank, t.BindCPUs
	s.Resources.Warnings, s.Resources.Notes, s.Resources.Site = warnings, t.Notes, t.site(m)
	return s, s.judge(m)
}

// judge refuses a job that would be wrong, and adds to the warnings and notes of any other.
func (s *Spec) judge(m Machine) error {
	r := &s.Resources
	described, misfit, err := s.findLaunchers(m)
	if err != nil {
		return err
	}
	r.Inner, r.OwnWorkers, s.onCPUs = described, s.startsOwnWorkers(), s.mayTrainOnCPUs(m, s.Env)
	alone, maybeAlone, aloneErr := s.judgeAlone()
	libraries, scriptErr := s.judgeScript()
	unreached, reachErr := s.checkReach(m)
	misspelt, placeholderErr := s.checkPlaceholders()
	r.Warnings = slices.Concat(r.Warnings, misfit, alone, unreached, s.mistakes(m.Devices))
	r.Notes = slices.Concat(r.Notes, maybeAlone, libraries, misspelt)
	return cmp.Or(aloneErr, scriptErr, reachErr, placeholderErr)
}

func (t *Task) newRunner(file StatedRunner, m Machine) (r Runner, _ plan.TaskResources, err error) {
	names := t.Frameworks
	if file.Framework != "" {
		names = append(slices.Clone(names), file.Framework)
	}
	r = Runner{Name: file.Name, vars: file.Vars, devices: m.Devices, env: t.Env, fanOut: file.Workers >= 0 || t.Workers != flags.OnePerTask}
	if file.NoGPU {
		r.devices, r.noGPU = bootstrap.Devices{Variable: m.Devices.Variable}, true
	}
	if r.workers, err = t.countWorkers(file, len(r.devices.Entries), m); err != nil {
		return r, plan.TaskResources{}, err
	}
	kept, err := t.keptFramework(names, file, r.workers)
	if err != nil {
		return r, plan.TaskResources{}, err
	}
	if kept != "" { // the other processes of that job are started elsewhere
		names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == kept })
		r.keptRole, file.Servers, file.Scheduler = true, 0, false
	}
	if r.frameworks, err = framework.Choose(names); err != nil {
		return r, plan.TaskResources{}, err
	}
	if len(file.Vars) > 0 {
		r.env = t.Env.Clone()
		for _, v := range file.Vars {
			if v.Name != "PATH" && (!config.IsDeviceList(v.Name) || !t.wasGivenGPUs()) {
				r.env.From(v.Source).Set(v.Name, v.Value)
			}
		}
		t.applyOverrides(r.env)
	}
	r.Rules = plan.Rules{
		Servers: file.Servers, Heter: t.HeterCounts, HeterDevices: t.HeterDevices, JobWorkers: file.JobWorkers, JobServers: file.JobServers,
		Chief:   r.frameworks.Needs().Chief,
		EndWith: t.EndWith, StdinRank: max(t.StdinRank, 0), OwnInput: t.Traits.SeparateLogs,
		Hosts: file.Hosts,
	}
	return r, plan.TaskResources{
		Workers: r.workers, FanOut: r.fanOut, DeviceIndexes: file.DeviceIndexes, NoGPU: file.NoGPU,
		Servers: file.HostServers, Scheduler: file.Scheduler, Flags: t.sharedFlags(r),
	}, nil
}

// sharedFlags returns the flags on which all tasks of one job must agree.
func (t *Task) sharedFlags(r Runner) string {
	shared, _ := t.Shared(false)
	if needs := r.frameworks.Needs(); needs.Endpoints {
		shared += fmt.Sprintf("--framework=%s --servers=%d --heter-workers=%v ", needs.Name, r.Rules.Servers, t.HeterCounts)
	}
	if t.Supervised() {
		shared += "--supervise "
	}
	return shared
}

// findCommands fails the job before any rank has started.
func (t *Task) findCommands(env *environ.Env, m Machine) (map[roster.Role]string, error) {
	files := map[roster.Role]string{}
	var problem error
	for _, role := range roster.Roles {
		argv := t.CommandOf(role)
		switch {
		case len(argv) == 0:
		case role != roster.Worker && t.RoleCommands[role] == nil && t.RoleCommands[roster.Worker] == nil:
			files[role] = files[roster.Worker]
		case role == roster.Worker || t.RoleCommands[role] != nil:
			file, err := m.Find(argv[0], env)
			files[role], problem = file, cmp.Or(problem, err)
		default: // the workers have a command of their own, so this may never run
			file, _ := m.Find(argv[0], env)
			files[role] = cmp.Or(file, argv[0])
		}
	}
	return files, problem
}

// LogFolder is the launch's own folder under --log-dir, and for one of several
// runners a folder below that. It is empty if there are no logs.
func (s *Spec) LogFolder(runID string, runner int) string {
	switch {
	case s.LogDir == "":
		return ""
	case len(s.Runners) == 1:
		return s.RunDir(runID)
	}
	return filepath.Join(s.LogDir, runID, fmt.Sprintf("%d-%s", runner+1, filepath.Base(s.Runners[runner].Name)))
}
