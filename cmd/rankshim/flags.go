package main

// The flags. Each is declared here and nowhere else: the field's name gives the
// flag and its twin variable (LogDir is --log-dir and RANKSHIM_LOG_DIR), its type
// the parser, and its tags the help. option.go has the types.

import (
	"cmp"
	"errors"
	"strings"

	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/start/spec"
)

type flags struct {
	Help    toggle `group:"Inspection" ignored:"true" help:"show this help"`
	Version toggle `ignored:"true" help:"show the version and the kind of build"`
	DryRun  toggle `split_words:"true" help:"show the commands and variables for this task; use no network"`
	Check   toggle `help:"run the rendezvous and --before, show the job; start no trainer"`
	Status  toggle `help:"show what each rank of a running job is doing; JOB may follow"`
	JSON    toggle `help:"print --dry-run, --check or --status as JSON"`
	Verbose toggle `help:"log each step to stderr; with --status, show stacks"`
	Quiet   toggle `help:"print no warnings or notes"`
	Strict  toggle `help:"treat a warning as an error, and do not start the job"`

	Timeout       duration `group:"Rendezvous" arg:"TIME" min:"1ms" unset:"10m" help:"wait this long for all ranks"`
	MasterAddr    text     `split_words:"true" arg:"HOST" help:"use this MASTER_ADDR; fail if a node cannot reach it"`
	MasterPort    count    `split_words:"true" arg:"PORT" min:"1" max:"65535" help:"use this MASTER_PORT; fail if it is taken or blocked"`
	Interface     text     `arg:"NAME|CIDR" help:"choose the master address from this network"`
	RendezvousDir text     `split_words:"true" arg:"DIR" help:"find rank 0 through this shared directory"`
	Launcher      text     `arg:"NAME" help:"do not detect the launcher; use this one, or none"`

	Env         edit   `group:"Configuration" ignored:"true" arg:"NAME=value" help:"set an environment variable; NAME may be lower case"`
	Config      text   `arg:"FILE" help:"read keys and defaults from a YAML, JSON or TOML file"`
	Set         edit   `ignored:"true" arg:"PATH=value" help:"override any key of the config, as in a.b[0].c=1"`
	Lock        list   `ignored:"true" arg:"KEY" help:"do not let RANKSHIM_OVERRIDES change this key"`
	ResolvedDir text   `split_words:"true" arg:"DIR" help:"write the config, with overrides applied, to DIR"`
	Expand      toggle `help:"replace {RANK} and the like in COMMAND's arguments"`
	RankArgs    toggle `split_words:"true" help:"pass --rank and --world-size to COMMAND"`
	Framework   list   `arg:"NAME" help:"also set the variables that this framework needs"`

	VirtualLocalRank toggle `group:"GPUs and CPUs" split_words:"true" help:"show each rank only its own GPU, with LOCAL_RANK=0"`
	BindCpus         toggle `split_words:"true" help:"give each rank its own CPUs, near its GPU"`

	NprocPerNode workerCount `group:"Supervision" split_words:"true" arg:"N|gpu" help:"start N workers, or one per GPU; also cpu or auto"`
	Supervise    toggle      `help:"keep running, and end the job at the first failure"`
	Nnodes       count       `arg:"N" min:"1" max:"1048576" help:"the number of nodes, if there is no launcher"`
	NodeRank     count       `split_words:"true" arg:"N" max:"1048576" help:"this node's number, from 0, if there is no launcher"`
	Grace        duration    `arg:"TIME" unset:"30s" help:"time between SIGTERM and SIGKILL"`
	HangTimeout  duration    `split_words:"true" arg:"TIME" min:"5s" help:"end a job that hangs this long, with status 124"`
	NodeTimeout  duration    `split_words:"true" arg:"TIME" min:"1s" unset:"30s" help:"a node silent for this long is lost"`
	MaxRestarts  count       `split_words:"true" arg:"N" max:"1048576" help:"after a failure, restart the job up to N times"`
	LogDir       text        `split_words:"true" arg:"DIR" help:"save each rank's output and the job's result in DIR"`
	TagOutput    toggle      `split_words:"true" help:"prefix each output line with its rank and host"`
	EndWith      ranks       `split_words:"true" arg:"RANKS" help:"end the job once these ranks have succeeded"`
	StdinRank    count       `split_words:"true" arg:"RANK" max:"2147483647" help:"send standard input to this rank only"`
	ShowRanks    ranks       `split_words:"true" arg:"RANKS" help:"show only these ranks' stdout, as in 0,4-7"`

	Before     command `group:"Long runs" arg:"COMMAND" help:"run this once on each node before any trainer starts"`
	Requeue    toggle  `help:"after SIGUSR1 or SIGUSR2, wait for the workers, then requeue"`
	SpareNodes count   `split_words:"true" arg:"N" max:"1048576" help:"run srun on all but N nodes; spares replace bad nodes"`
	SrunArgs   command `split_words:"true" arg:"ARGS" help:"extra flags for the srun that --spare-nodes runs"`

	Servers      count        `group:"Parameter servers" arg:"N" max:"4096" help:"add N parameter servers to the job"`
	Scheduler    toggle       `help:"start the scheduler (Hetu file with only shared:)"`
	RoleCommand  roleCommands `ignored:"true" arg:"ROLE=COMMAND" help:"run a different command for one role"`
	HeterWorkers counts       `split_words:"true" arg:"N,..." min:"1" max:"4096" help:"processes in each Paddle heterogeneous stage"`
	HeterDevices text         `split_words:"true" arg:"TYPE,..." help:"cpu, gpu or xpu for each of those stages"`
	LaunchFile   text         `split_words:"true" arg:"FILE" help:"read the roles from a Hetu or PaddleRec file"`

	Secret, Overrides string // variables with no flag

	edits    []config.Edit // --KEY, --env and --set, in their order
	command  []string
	torchrun *torchrun // nil under rankshim's own name
	notes    []string
}

func (f *flags) settings() spec.Settings {
	s := spec.Settings{
		Check: f.Check.value, DryRun: f.DryRun.value, Strict: f.Strict.value,
		Timeout: f.Timeout.value, NodeTimeout: f.NodeTimeout.value,
		MasterAddr: strings.Trim(f.MasterAddr.value, "[]"), MasterPort: f.MasterPort.value,
		Interface: f.Interface.value, RendezvousDir: f.RendezvousDir.value, Secret: f.Secret,
		ConfigFile: f.Config.value, Expand: f.Expand.value, RankArgs: f.RankArgs.value, Frameworks: f.Framework.values(),
		VirtualLocalRank: f.VirtualLocalRank.value, BindCPUs: f.BindCpus.value,
		Supervise: f.Supervise.value, Workers: f.NprocPerNode.value, Nodes: f.Nnodes.value, NodeRank: f.NodeRank.or(-1),
		Grace: f.Grace.value, HangTimeout: f.HangTimeout.value, MaxRestarts: f.maxRestarts(),
		Before: f.Before.value, Requeue: f.Requeue.value, SpareNodes: f.SpareNodes.or(-1), SrunArgs: f.SrunArgs.value,
		EndWith: f.EndWith.value, StdinRank: f.StdinRank.or(-1),
		LogDir: f.LogDir.value, TagOutput: f.TagOutput.value, ShowRanks: f.ShowRanks.value,
		Servers: f.Servers.value, Scheduler: f.Scheduler.value, RoleCommands: f.RoleCommand.value,
		HeterCounts: f.HeterWorkers.value, HeterDevices: split(f.HeterDevices.value), LaunchFile: f.LaunchFile.value,
		Command: f.command,
	}
	if f.torchrun != nil {
		s.Torchrun = &f.torchrun.Torchrun
	}
	return s
}

func (f *flags) maxRestarts() int { return f.MaxRestarts.or(f.SpareNodes.value) }

func (f *flags) configRequest(rank int) config.Request {
	return config.Request{
		File: f.Config.value, Edits: f.edits, Sweep: f.Overrides, Locks: f.Lock.values(), Dir: f.ResolvedDir.value, Neighbours: rank == 0,
	}
}

// readFlags returns all that it could read, and the first mistake. A mistake does
// not stop the reading, because what follows may say how to tell the other ranks.
func readFlags(args []string) (*flags, error) {
	f := new(flags)
	problem := f.parse(args)
	if f.Status.value {
		return f, cmp.Or(problem, f.parseAfterJob())
	}
	return f, f.validate(problem)
}

func (f *flags) validate(problem error) error {
	s := f.settings()
	problem = cmp.Or(problem, s.Validate())
	if f.JSON.value && !s.Check && !s.DryRun {
		problem = cmp.Or(problem, errors.New("--json is for --dry-run, --check and --status; add one of them"))
	}
	return problem
}
