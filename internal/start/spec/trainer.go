package spec

// One process's environment and arguments. Later steps win: the launch file,
// the ranks, the frameworks, the user's overrides, and last the narrowing of
// the visible GPUs, which starts from the user's list.

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/start/environ"
	"github.com/rankshim/rankshim/internal/start/framework"
	"github.com/rankshim/rankshim/internal/start/inner"
	"github.com/rankshim/rankshim/internal/start/roster"
)

// Trainer is a process that is ready to start, whatever its role.
type Trainer struct {
	roster.Process
	File     string
	Argv     []string
	Env      *environ.Env
	GPU      string
	PMI      bool // it gets the launcher's PMI or PMIx connection
	Warnings []string
}

// Trainers returns this task's processes, in the order of its plan.
func (s *Spec) Trainers(p Placement) ([]Trainer, error) {
	if s.StandIn != nil {
		p = s.asOwnNode(p)
	}
	all := make([]Trainer, len(p.Plan.Processes))
	for i, process := range p.Plan.Processes {
		if err := s.build(&all[i], p, process); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// asOwnNode makes this task a node, even beside another on one host.
func (s *Spec) asOwnNode(p Placement) Placement {
	p.NodeRank, p.NodeCount, p.Plan.LocalSize = s.ID.Rank, s.ID.Size, s.Runners[p.Runner].workers
	p.Plan.Processes = slices.Clone(p.Plan.Processes)
	for i := range min(p.Plan.LocalSize, len(p.Plan.Processes)) { // workers come first
		p.Plan.Processes[i].LocalRank = i
	}
	return p
}

func (s *Spec) build(t *Trainer, p Placement, process roster.Process) error {
	r := &s.Runners[p.Runner]
	worker := process.Role == roster.Worker
	*t = Trainer{Process: process, File: r.files[process.Role], Env: r.env.Clone(), PMI: worker && p.Plan.OneWorker()}
	env, facts := t.Env, s.facts(p, process)
	if process.Role == roster.Scheduler { // there is one in the job
		facts.Warn = func(text string) { t.Warnings = append(t.Warnings, text) }
	}
	if !s.Traits.AlreadyBootstrapped {
		s.setRanks(env, p, process)
	}
	s.setLaunch(env, p)
	t.setDevice(r.devices)
	if s.followsNVML(r.devices) {
		env.From("the GPUs are numbered as NVML does").Default("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
	}
	if s.VirtualLocalRank && worker {
		env.From("--virtual-local-rank").SetInt("RANKSHIM_LOCAL_RANK", process.LocalRank)
		env.Set("LOCAL_RANK", "0")
	}
	narrow := s.VirtualLocalRank && worker && process.Device >= 0
	if narrow {
		env.Set("RANKSHIM_DEVICE_INDEX", "0")
	}
	if s.Supervised() {
		t.setSupervised(s.launchers != nil || s.lightningStarts)
	}

	if worker && !s.Traits.AlreadyBootstrapped {
		framework.Defaults(env, facts)
	}
	if worker && s.StandIn != nil {
		s.StandIn.SetEnv(env, p.RunID, p.Plan.LocalSize)
	}
	if err := r.frameworks.Apply(env, facts); err != nil {
		return err
	}
	s.leaveInheritedMaster(env, p)
	command := s.tellLauncher(t, p)
	if err := s.setOverrides(env, p); err != nil {
		return err
	}
	list, listed := env.Lookup(r.devices.Variable)
	switch {
	case narrow:
		env.From("--virtual-local-rank").Set(r.devices.Variable, t.GPU)
		if listed && env.Get("ZE_AFFINITY_MASK") == list { // Slurm gives every make the same list
			env.Set("ZE_AFFINITY_MASK", t.GPU)
		}
	case s.VirtualLocalRank && worker && !listed && !r.noGPU: // there may be GPUs that we cannot see
		env.From("--virtual-local-rank").SetInt(r.devices.Variable, process.LocalRank)
	case process.Role == roster.Server || process.Role == roster.Scheduler:
		env.From("the GPUs are the workers'").Set(r.devices.Variable, "")
	}
	if !s.Traits.AlreadyBootstrapped {
		bypassProxy(env, p)
	}
	env.From("for a nested rankshim").Set(bootstrap.Mark(env.List()))

	s.passIntoContainer(env, command)
	if err := s.setArguments(t, p, slices.Clone(command)); err != nil {
		return err
	}
	return env.Check()
}

func (s *Spec) setArguments(t *Trainer, p Placement, command []string) (err error) {
	if len(command) == 0 {
		return nil
	}
	for i, arg := range command {
		command[i] = cmp.Or(s.configOf(p).Replaced[arg], arg)
	}
	if t.Argv, err = expandCommand(command, t.Env, s.Expand); err != nil {
		return err
	}
	if s.RankArgs && t.Role == roster.Worker {
		t.Argv = environ.SetFlag(environ.SetFlag(t.Argv, "--rank", t.Env.Get("RANK")), "--world-size", t.Env.Get("WORLD_SIZE"))
	}
	if p.Checkpoint == "" || t.Role != roster.Worker && s.RoleCommands[t.Role] != nil {
		return nil
	}
	resume, err := t.Env.Expand(s.ResumeArgs, true)
	t.Argv = append(t.Argv, resume...)
	return err
}

// setLaunch sets what is the same for every process of a node.
func (s *Spec) setLaunch(env *environ.Env, p Placement) {
	switch dir := s.RunDir(p.RunID); {
	case s.Traits.AlreadyBootstrapped:
	case dir == "":
		env.From("not for this process").Unset("RANKSHIM_RUN_DIR")
	case filepath.IsAbs(dir):
		env.From("--log-dir").Set("RANKSHIM_RUN_DIR", dir)
	default: // the trainer may change its directory
		env.From("--log-dir").Set("RANKSHIM_RUN_DIR", filepath.Join(s.workDir, dir))
	}
	env.From("one name for the launch").Set("RANKSHIM_RUN_ID", p.RunID)
	env.From("this node").Set("RANKSHIM_NODE_NAME", s.ID.Node)
	env.Set("HOSTNAME", s.Self.Hostname)
	env.From("--checkpoint")
	if p.Checkpoint != "" {
		env.Set("RANKSHIM_RESUME_FROM", p.Checkpoint)
		dir, _ := filepath.Split(p.Checkpoint) // filepath.Dir would take "link/.." out, and so name another folder
		env.Set("RANKSHIM_RESUME_DIR", cmp.Or(strings.TrimSuffix(dir, "/"), dir, "."))
	} else if s.Checkpoint != "" {
		env.Unset("RANKSHIM_RESUME_FROM", "RANKSHIM_RESUME_DIR")
	}
}

func (s *Spec) facts(p Placement, process roster.Process) *framework.Facts {
	r := &s.Runners[p.Runner]
	f := &framework.Facts{
		Process: process, Plan: p.Plan, RunID: p.RunID, NodeRank: p.NodeRank, NodeCount: p.NodeCount,
		MasterAddr: p.MasterAddr, MasterPort: p.MasterPort, Endpoints: p.Endpoints,
		Launcher: s.Traits, FanOut: p.Plan.WorldSize != s.ID.Size, Nested: s.Env.Get("RANKSHIM_PARENT") != "",
		Visible: len(r.devices.Entries), HeterCounts: s.HeterCounts, HeterDevices: s.HeterDevices,
		HiddenRanks: s.VirtualLocalRank || s.containerOf(s.CommandOf(process.Role), s.Env).cleared,
		OnePerNode:  onePerNode(p) && s.StandIn == nil, NoNNODES: s.StandIn != nil || inner.IsSwift(s.Command, s.scripts),
		OnCPUs: s.onCPUs, KeptRole: r.keptRole, PaddlesGloo: p.Plan.Servers > 0 && s.usesPaddlesGloo(),
		Restart: p.Restart, MaxRestarts: s.MaxRestarts, Warn: func(string) {},
	}
	for _, v := range r.vars {
		f.LaunchFileVars = append(f.LaunchFileVars, v.Name)
	}
	return f
}

func (s *Spec) setRanks(env *environ.Env, p Placement, process roster.Process) {
	env.From("not for this process").Unset("RANKSHIM_LOCAL_RANK", "RANKSHIM_ROLE", "RANKSHIM_ROLE_INDEX", "RANKSHIM_DRIVER")
	if process.Role == roster.Worker {
		source := "launcher: " + s.ID.Launcher
		if s.Runners[p.Runner].fanOut {
			source = "workers counted over all tasks"
		}
		env.From(source).SetInt("RANK", process.Index)
		env.SetInt("WORLD_SIZE", p.Plan.WorldSize)
		env.SetInt("LOCAL_RANK", process.LocalRank)
		env.SetInt("LOCAL_WORLD_SIZE", p.Plan.LocalSize)
	} else {
		env.Unset("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
	}
	if process.Role != roster.Worker || p.Plan.Servers > 0 {
		env.From("its role").Set("RANKSHIM_ROLE", string(process.Role))
		env.SetInt("RANKSHIM_ROLE_INDEX", process.Index)
	}
	env.From(fromRendezvous).SetInt("NODE_RANK", p.NodeRank)
	env.SetInt("GROUP_RANK", p.NodeRank)
	env.SetInt("GROUP_WORLD_SIZE", p.NodeCount)
	env.Set("RANKSHIM_NODE_ADDR", p.Addr)
	if p.Interface != "" {
		env.Default("GLOO_SOCKET_IFNAME", p.Interface)
	}
	if p.Interface != "" && s.Interface != "" {
		env.Default("NCCL_SOCKET_IFNAME", "="+p.Interface) // without "=", eth1 matches eth10
	}
	env.From(s.addrSource).Set("MASTER_ADDR", p.MasterAddr)
	env.From(s.portSource).SetInt("MASTER_PORT", p.MasterPort)
}

// followsNVML is true if the GPUs' numbers are Slurm's, or have chosen a worker's CPUs. By default
// CUDA puts the fastest GPU first, so on a node with several models it would take another.
func (s *Spec) followsNVML(devices bootstrap.Devices) bool {
	_, listed := s.Env.Lookup(devices.Variable)
	return devices.Variable == "CUDA_VISIBLE_DEVICES" && len(devices.Entries) > 0 &&
		(s.Env.Get("SLURM_STEP_GPUS") != "" || s.BindCPUs && !listed)
}

func (t *Trainer) setDevice(devices bootstrap.Devices) {
	if t.Device < 0 {
		t.Env.From("no GPU").Unset("RANKSHIM_DEVICE_INDEX")
		return
	}
	t.GPU = devices.Entries[t.Device]
	t.Env.From("its place among the visible GPUs").SetInt("RANKSHIM_DEVICE_INDEX", t.Device)
	if t.LocalRank < 0 && len(devices.Entries) > 1 {
		t.GPU = environ.Pending
		t.Env.Set("RANKSHIM_DEVICE_INDEX", environ.Pending)
	}
}

func (t *Trainer) setSupervised(startsWorkers bool) {
	if len(t.CPUs) > 0 && !startsWorkers { // each of its own workers would take the whole share
		t.Env.From("its share of the CPUs").Default("OMP_NUM_THREADS", environ.Number(len(t.CPUs)))
	}
	// Or the last lines of a worker that we stop would die in its buffer.
	t.Env.From("its output is a pipe").Default("PYTHONUNBUFFERED", "1")
	if !t.PMI { // the connection is one rank's, and several would corrupt it
		unsetPMI(t.Env.From("the launcher's connection is not its own"))
	}
}

// unsetPMI hides the launcher's PMI or PMIx connection, and the ranks that go with it.
func unsetPMI(env *environ.Env) {
	env.UnsetPrefix("PMI_")
	env.UnsetPrefix("PMIX_")
	env.UnsetPrefix("MPI_LOCAL")
}
