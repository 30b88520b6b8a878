package main

// The flags. Each is declared here and nowhere else: the field's name gives the
// flag and its twin variable (LogDir is --log-dir and RANKSHIM_LOG_DIR), its type
// the parser, and its tags the help. option.go has the types.

import (
	"cmp"
	"errors"
	"strings"

	"github.com/rankshim/rankshim/internal/config"
	"github.com/rankshim/rankshim/internal/launch"
)

type flags struct {
	Help    toggle `group:"Look" ignored:"true" help:"show this help"`
	Version toggle `ignored:"true" help:"show the version and the kind of build"`
	DryRun  toggle `split_words:"true" help:"show what would start here; use no network"`
	Check   toggle `help:"meet for real, show the job as a table, start nothing"`
	Status  toggle `help:"show where each rank of a running job is; JOB may follow"`
	JSON    toggle `help:"print --dry-run, --check or --status as JSON"`
	Verbose toggle `help:"tell each step on stderr; with --status, show stacks"`
	Quiet   toggle `help:"print no warnings or notes"`
	Strict  toggle `help:"let a warning stop the job before it starts"`

	Timeout       duration `group:"Meet" arg:"TIME" min:"1ms" unset:"10m" help:"wait this long for all ranks"`
	MasterAddr    text     `split_words:"true" arg:"HOST" help:"keep and prove this MASTER_ADDR"`
	MasterPort    count    `split_words:"true" arg:"PORT" min:"1" max:"65535" help:"keep and prove this MASTER_PORT"`
	Interface     text     `arg:"NAME|CIDR" help:"put the master address on this network"`
	RendezvousDir text     `split_words:"true" arg:"DIR" help:"find rank 0 through this shared directory"`
	Launcher      text     `arg:"NAME" help:"read this launcher's variables, or none"`

	Env         edit   `group:"Configure" ignored:"true" arg:"NAME=value" help:"set a variable of any name"`
	Config      text   `arg:"FILE" help:"take the keys and their defaults from YAML, JSON or TOML"`
	Set         edit   `ignored:"true" arg:"PATH=value" help:"override a key of any case, as in a.b[0].c=1"`
	Lock        list   `ignored:"true" arg:"KEY" help:"forbid RANKSHIM_OVERRIDES to change this key"`
	ResolvedDir text   `split_words:"true" arg:"DIR" help:"write the resolved config here"`
	Expand      toggle `help:"replace {RANK} and the like in the arguments"`
	RankArgs    toggle `split_words:"true" help:"give the trainer --rank and --world-size"`
	Framework   list   `arg:"NAME" help:"add what this framework needs"`

	VirtualLocalRank toggle `group:"Place" split_words:"true" help:"show each rank only its GPU, with LOCAL_RANK=0"`
	BindCpus         toggle `split_words:"true" help:"give each rank its own CPUs, near its GPU"`

	NprocPerNode workers  `group:"Supervise" split_words:"true" arg:"N|gpu" help:"start and supervise N workers, or one per GPU; also cpu, auto"`
	Supervise    toggle   `help:"stay, and end the job at the first failure"`
	Nnodes       count    `arg:"N" min:"1" max:"1048576" help:"the number of nodes, where there is no launcher"`
	NodeRank     count    `split_words:"true" arg:"N" max:"1048576" help:"this node's number among them, from 0"`
	Grace        duration `arg:"TIME" unset:"30s" help:"wait this long between TERM and KILL"`
	HangTimeout  duration `split_words:"true" arg:"TIME" min:"5s" help:"end a job that has hung for this long, with status 124"`
	NodeTimeout  duration `split_words:"true" arg:"TIME" min:"1s" unset:"30s" help:"a node that is silent for this long is lost"`
	MaxRestarts  count    `split_words:"true" arg:"N" max:"1048576" help:"restart the whole job up to N times"`
	LogDir       text     `split_words:"true" arg:"DIR" help:"keep each rank's output and the verdict here"`
	TagOutput    toggle   `split_words:"true" help:"put rank and host before each line"`
	EndWith      ranks    `split_words:"true" arg:"RANKS" help:"the job is done when these ranks have succeeded"`
	StdinRank    count    `split_words:"true" arg:"RANK" max:"2147483647" help:"give the standard input to this rank"`
	ShowRanks    ranks    `split_words:"true" arg:"RANKS" help:"show only these ranks' stdout, as in 0,4-7"`

	Before     command `group:"Endure" arg:"COMMAND" help:"run this once on each node before any trainer starts"`
	Requeue    toggle  `help:"after USR1 or USR2, await the workers and requeue the job"`
	SpareNodes count   `split_words:"true" arg:"N" max:"1048576" help:"start the step on all but N nodes, and replace bad ones"`
	SrunArgs   command `split_words:"true" arg:"ARGS" help:"more flags for that step's srun"`

	Servers      count        `group:"Roles" arg:"N" max:"4096" help:"add N parameter servers to the job"`
	Scheduler    toggle       `help:"start the scheduler here, for a Hetu file with only shared:"`
	RoleCommand  roleCommands `ignored:"true" arg:"ROLE=COMMAND" help:"run another command as server, scheduler or heter"`
	HeterWorkers counts       `split_words:"true" arg:"N,..." min:"1" max:"4096" help:"Paddle's workers in each further stage"`
	HeterDevices text         `split_words:"true" arg:"TYPE,..." help:"cpu, gpu or xpu for each further stage"`
	LaunchFile   text         `split_words:"true" arg:"FILE" help:"take the roles from a Hetu or PaddleRec file"`

	Secret, Overrides string // variables with no flag

	edits    []config.Edit // --KEY, --env and --set, in their order
	command  []string
	torchrun *torchrun // nil under rankshim's own name
	notes    []string
}

func (f *flags) settings() launch.Settings {
	s := launch.Settings{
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
