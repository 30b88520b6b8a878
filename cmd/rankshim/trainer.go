package main

// One process's environment and arguments. Later steps win: the launch file,
// the ranks, the frameworks, the user's overrides, and last the narrowing of
// the visible GPUs, which starts from the user's list.

import (
	"slices"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/environ"
	"github.com/rankshim/rankshim/internal/framework"
	"github.com/rankshim/rankshim/internal/plan"
	"github.com/rankshim/rankshim/internal/proc"
)

// A trainer is a process that is ready to start, whatever its role.
type trainer struct {
	plan.Process
	argv []string
	env  *environ.Env
	gpu  string
	pmi  bool // it gets the launcher's PMI or PMIx connection
}

func (j *job) trainers(p *place) ([]trainer, error) {
	var all []trainer
	for _, process := range p.share.Processes {
		t, err := j.trainer(p, process)
		if err != nil {
			return nil, err
		}
		all = append(all, t)
	}
	return all, nil
}

func (j *job) trainer(p *place, process plan.Process) (trainer, error) {
	t := trainer{Process: process, env: j.stageEnv(p.stage), pmi: process.Role == plan.Worker && p.offer.Workers == 1}
	env, facts := t.env, j.facts(p, process)
	if !j.hasMet() {
		j.setRanks(env, p, process)
	}
	env.From("this node").Set("RANKSHIM_NODE_NAME", j.id.Node)
	env.Set("HOSTNAME", j.self.Hostname)
	if process.Device < 0 {
		env.From("no GPU").Unset("RANKSHIM_DEVICE_INDEX")
	} else {
		t.gpu = p.offer.Devices.Entries[process.Device]
		env.From("its place among the visible GPUs").SetInt("RANKSHIM_DEVICE_INDEX", process.Device)
		if process.LocalRank < 0 && len(p.offer.Devices.Entries) > 1 {
			t.gpu = environ.Pending
			env.Set("RANKSHIM_DEVICE_INDEX", environ.Pending)
		}
	}
	virtual := j.virtual && process.Role == plan.Worker
	if virtual {
		env.From("--virtual-local-rank").SetInt("RANKSHIM_LOCAL_RANK", process.LocalRank)
		env.Set("LOCAL_RANK", "0")
	}
	narrow := virtual && process.Device >= 0
	if narrow {
		env.Set("RANKSHIM_DEVICE_INDEX", "0")
	}
	if j.supervised() {
		j.setSupervised(&t)
	}

	if process.Role == plan.Worker && !j.hasMet() {
		framework.Defaults(env, facts)
	}
	if err := p.frameworks.Apply(env, facts); err != nil {
		return t, err
	}
	j.override(env)
	if narrow {
		env.From("--virtual-local-rank").Set(p.offer.Devices.Variable, t.gpu)
	} else if process.Role == plan.Server || process.Role == plan.Scheduler {
		env.From("the GPUs are the workers'").Set(p.offer.Devices.Variable, "")
	}
	env.From("for a nested rankshim").Set(bootstrap.Mark(env.List()))

	t.argv = j.commandOf(process.Role)
	if j.expand && len(t.argv) > 0 {
		t.argv = slices.Concat(t.argv[:1], env.Expand(t.argv[1:]))
	}
	if j.rankArgs && len(t.argv) > 0 && process.Role == plan.Worker {
		t.argv = environ.SetFlag(environ.SetFlag(t.argv, "--rank", env.Get("RANK")), "--world-size", env.Get("WORLD_SIZE"))
	}
	return t, env.Check()
}

func (j *job) stageEnv(st *stage) *environ.Env {
	env := j.env.Clone()
	for _, v := range st.Vars {
		env.From(v.Source).Set(v.Name, v.Value)
	}
	j.override(env)
	return env
}

func (j *job) facts(p *place, process plan.Process) *framework.Facts {
	f := &framework.Facts{
		Process: process, Share: p.share, NodeRank: p.group.NodeRank, NodeCount: p.group.NodeCount,
		MasterAddr: p.group.MasterAddr, MasterPort: p.group.MasterPort, Endpoints: p.endpoints,
		Launcher: j.id.Launcher, FanOut: p.share.WorldSize != j.id.Size, Nested: j.env.Get("RANKSHIM_PARENT") != "",
		Visible: len(p.offer.Devices.Entries), HeterCounts: j.heterCounts, HeterDevices: j.heterDevices,
		Restart: j.restarts, MaxRestarts: j.maxRestarts, Warn: func(string) {},
	}
	for _, v := range p.Vars {
		f.Filed = append(f.Filed, v.Name)
	}
	if process.Role == plan.Scheduler { // there is one in the job
		f.Warn = j.warn
	}
	return f
}

func (j *job) setRanks(env *environ.Env, p *place, process plan.Process) {
	env.From("not for this process").Unset("RANKSHIM_LOCAL_RANK", "RANKSHIM_ROLE", "RANKSHIM_ROLE_INDEX")
	if process.Role == plan.Worker {
		source := "launcher: " + j.id.Launcher
		if p.offer.FanOut {
			source = "workers counted over all tasks"
		}
		env.From(source).SetInt("RANK", process.Index)
		env.SetInt("WORLD_SIZE", p.share.WorldSize)
		env.SetInt("LOCAL_RANK", process.LocalRank)
		env.SetInt("LOCAL_WORLD_SIZE", p.share.LocalSize)
	} else {
		env.Unset("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
	}
	if process.Role != plan.Worker || p.share.Servers > 0 {
		env.From("its role").Set("RANKSHIM_ROLE", string(process.Role))
		env.SetInt("RANKSHIM_ROLE_INDEX", process.Index)
	}
	env.From("the meeting").SetInt("NODE_RANK", p.group.NodeRank)
	env.SetInt("GROUP_RANK", p.group.NodeRank)
	env.SetInt("GROUP_WORLD_SIZE", p.group.NodeCount)
	if p.iface != "" {
		env.Default("GLOO_SOCKET_IFNAME", p.iface)
	}
	if p.iface != "" && j.iface != "" {
		env.Default("NCCL_SOCKET_IFNAME", "="+p.iface) // without "=", eth1 matches eth10
	}
	env.From(j.masterSource[0]).Set("MASTER_ADDR", p.group.MasterAddr)
	env.From(j.masterSource[1]).SetInt("MASTER_PORT", p.group.MasterPort)
}

func (j *job) setSupervised(t *trainer) {
	if len(t.CPUs) > 0 {
		t.env.From("its share of the CPUs").Default("OMP_NUM_THREADS", environ.Number(len(t.CPUs)))
	}
	// Or the last lines of a worker that we stop would die in its buffer.
	t.env.From("its output is a pipe").Default("PYTHONUNBUFFERED", "1")
	if !t.pmi { // the connection is one rank's, and several would corrupt it
		t.env.From("the launcher's connection is not its own").UnsetPrefix("PMI_")
		t.env.UnsetPrefix("PMIX_")
		t.env.UnsetPrefix("MPI_LOCAL")
	}
}

// exec becomes the trainer. It returns only on failure.
func (j *job) exec(t trainer) error {
	file, err := findCommand(t.env, t.argv[0])
	if err != nil {
		return err
	}
	if j.bind {
		if _, err := proc.Bind(t.CPUs); err != nil {
			return err
		}
	}
	j.trace("running %s", file)
	if err := j.preemption.stop(false); err != nil {
		return err
	}
	return proc.Exec(file, t.argv, t.env.List())
}
