// Package flags declares what a user can ask for, and reads it from the command
// line and the environment.
//
// Each flag is one field of Settings, and is declared nowhere else. Its type says
// how it is read (values.go), and its tags say the rest:
//
//	flag     its name. Its twin variable follows from that: RANKSHIM_LOG_DIR for --log-dir
//	twin     "no" if it has no variable
//	unset    its value if it is not given; min and max bound a given one
//	same     where nodes must agree on having it; see Shared
//	group, arg, help    for --help, which without --verbose shows only those with everyday
package flags

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/start/environ"
	"github.com/rankshim/rankshim/internal/start/framework"
	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/internal/sys/glob"
	"github.com/rankshim/rankshim/internal/sys/words"
)

// Settings is what the user asked for.
type Settings struct {
	Help    bool          `flag:"help" twin:"no" group:"Inspection" help:"show the everyday flags; with --verbose, all"`
	Version bool          `flag:"version" twin:"no" help:"show the version and the kind of build"`
	DryRun  bool          `flag:"dry-run" everyday:"yes" help:"show the commands and variables for this task; use no network"`
	Check   bool          `flag:"check" same:"always" everyday:"yes" help:"run the rendezvous and --before, show the job; start no trainer"`
	Status  bool          `flag:"status" everyday:"yes" help:"show what JOB's ranks are doing, or the history of a log DIR"`
	Sample  time.Duration `flag:"sample" arg:"TIME" everyday:"yes" help:"with --status: show where each rank's time goes, over TIME"`
	JSON    bool          `flag:"json" help:"print --dry-run, --check or --status as JSON"`
	Verbose bool          `flag:"verbose" help:"log each step to stderr; with --status, show stacks"`
	Quiet   bool          `flag:"quiet" help:"print no warnings or notes"`
	Strict  bool          `flag:"strict" help:"treat a warning as an error, and do not start the job"`

	Timeout       time.Duration `flag:"timeout" group:"Rendezvous" arg:"TIME" min:"1ms" unset:"10m" everyday:"yes" help:"wait this long for all ranks (default 10m)"`
	MasterAddr    string        `flag:"master-addr" arg:"HOST" help:"use this MASTER_ADDR; fail if a node cannot reach it"`
	MasterPort    int           `flag:"master-port" arg:"PORT" min:"1" max:"65535" help:"use this MASTER_PORT; fail if it is taken or blocked"`
	Interface     string        `flag:"interface" arg:"NAME|CIDR" help:"choose the master address from this network"`
	RendezvousDir string        `flag:"rendezvous-dir" arg:"DIR" help:"find rank 0 through this shared directory"`
	Launcher      string        `flag:"launcher" arg:"NAME" help:"do not detect the launcher; use this one, or none"`

	_           envEdit `flag:"env" twin:"no" group:"Configuration" arg:"NAME=value" help:"set an environment variable; NAME may be lower case"`
	ConfigFile  string  `flag:"config" same:"job" arg:"FILE" help:"the config to override, if COMMAND does not name it"`
	_           setEdit `flag:"set" twin:"no" arg:"PATH=value" everyday:"yes" help:"like --PATH=value; +PATH adds a key that is missing"`
	Locks       List    `flag:"lock" twin:"no" arg:"KEY" help:"do not let RANKSHIM_OVERRIDES change this key"`
	ResolvedDir string  `flag:"resolved-dir" arg:"DIR" help:"write the changed config to DIR; the trainer finds it"`
	Expand      bool    `flag:"expand" same:"job" help:"replace {RANK} and the like in arguments and overrides"`
	RankArgs    bool    `flag:"rank-args" same:"job" help:"pass --rank and --world-size to COMMAND"`
	Frameworks  List    `flag:"framework" same:"job" arg:"NAME" everyday:"yes" help:"also set the variables that this framework needs"`

	VirtualLocalRank bool `flag:"virtual-local-rank" same:"line" group:"GPUs and CPUs" help:"show each rank only its own GPU, with LOCAL_RANK=0"`
	BindCPUs         bool `flag:"bind-cpus" help:"give each rank its own CPUs, near its GPU"`

	Workers     Workers       `flag:"nproc-per-node" same:"line" group:"Supervision" arg:"N|gpu" everyday:"yes" help:"start N workers, or one per GPU; also cpu or auto"`
	Supervise   bool          `flag:"supervise" help:"keep running, and end the job at the first failure"`
	Nodes       int           `flag:"nnodes" arg:"N" min:"1" max:"1048576" help:"the number of nodes, if there is no launcher"`
	NodeRank    int           `flag:"node-rank" arg:"N" max:"1048576" unset:"-1" help:"this node's number, from 0, if there is no launcher"`
	Grace       time.Duration `flag:"grace" arg:"TIME" unset:"30s" help:"time between SIGTERM and SIGKILL (default 30s)"`
	HangTimeout time.Duration `flag:"hang-timeout" same:"job" arg:"TIME" min:"5s" everyday:"yes" help:"end a job that hangs this long, with status 124"`
	NodeTimeout time.Duration `flag:"node-timeout" arg:"TIME" min:"1s" unset:"30s" help:"a node silent for this long is lost (default 30s)"`
	MaxRestarts int           `flag:"max-restarts" same:"job" arg:"N" max:"1048576" everyday:"yes" help:"after a failure, restart the job up to N times"`
	LogDir      string        `flag:"log-dir" same:"line" arg:"DIR" everyday:"yes" help:"save each rank's output and the job's result in DIR"`
	TagOutput   bool          `flag:"tag-output" help:"prefix each output line with its rank and host"`
	EndWith     Ranks         `flag:"end-with" same:"job" arg:"RANKS" help:"end the job once these ranks have succeeded"`
	StdinRank   int           `flag:"stdin-rank" arg:"RANK" max:"2147483647" unset:"-1" help:"send standard input to this rank only"`
	ShowRanks   Ranks         `flag:"show-ranks" arg:"RANKS" help:"show only these ranks' stdout, as in 0,4-7"`

	Before      Words          `flag:"before" same:"always" group:"Long runs" arg:"COMMAND" help:"run this once on each node, before any trainer"`
	HealthCheck Words          `flag:"health-check" same:"always" arg:"COMMAND" everyday:"yes" help:"run this on each node before every attempt"`
	Checkpoint  string         `flag:"checkpoint" same:"always" arg:"PATTERN" everyday:"yes" help:"before every attempt, find the newest match"`
	ResumeArgs  Words          `flag:"resume-args" same:"job" arg:"ARGS" everyday:"yes" help:"append these to COMMAND if there is a match"`
	SaveSignal  syscall.Signal `flag:"save-signal" same:"job" arg:"SIGNAL" everyday:"yes" help:"give the trainer this for SIGUSR1 or SIGUSR2"`
	Requeue     bool           `flag:"requeue" same:"job" everyday:"yes" help:"after SIGUSR1 or SIGUSR2, let it end and requeue"`
	SpareNodes  int            `flag:"spare-nodes" arg:"N" max:"1048576" unset:"-1" everyday:"yes" help:"run srun on all but N nodes, to replace bad ones"`
	SrunArgs    Words          `flag:"srun-args" arg:"ARGS" help:"extra flags for the srun that --spare-nodes runs"`

	Servers      int          `flag:"servers" same:"job" group:"Parameter servers" arg:"N" max:"4096" help:"add N parameter servers to the job"`
	Scheduler    bool         `flag:"scheduler" help:"start the scheduler of a Hetu launch file"`
	RoleCommands RoleCommands `flag:"role-command" twin:"no" arg:"ROLE=COMMAND" help:"run a different command for one role"`
	HeterCounts  Counts       `flag:"heter-workers" same:"job" arg:"N,..." min:"1" max:"4096" help:"processes in each Paddle heterogeneous stage"`
	HeterDevices Items        `flag:"heter-devices" same:"job" arg:"TYPE,..." help:"cpu, gpu or xpu for each of those stages"`
	LaunchFile   string       `flag:"launch-file" same:"job" arg:"FILE" help:"read the roles from a Hetu or PaddleRec file"`

	Secret, Overrides string        // variables with no flag
	Edits             []config.Edit // --PATH=value, --env and --set, in their order
	Command           []string
	Argv              []string // all that started this process, fit for another node
	Notes             []string // about the command line
	// StandIn is set when rankshim runs in place of torchrun.
	StandIn *StandIn

	given  []given // by position in All
	joined []config.JoinedFlag
}

// StandIn is what another launcher does differently. Each of its tasks is a node,
// even beside another on one host.
type StandIn struct {
	// SetEnv adds to a worker's variables.
	SetEnv func(env *environ.Env, runID string, localSize int)
	// Show says whether a worker's stream is kept off ours, and else what goes before each line.
	Show func(worker roster.Process, stderr bool) (tag string, hide bool)
}

// Supervised is true of every flag that only a supervisor can honour.
func (s *Settings) Supervised() bool {
	return s.Supervise || s.Workers != OnePerTask || s.MaxRestarts > 0 || s.HangTimeout > 0 ||
		s.Requeue || s.SaveSignal != 0 || s.SpareNodes >= 0 || s.EndWith != nil || s.StdinRank >= 0 ||
		s.LogDir != "" || s.TagOutput || s.ShowRanks != nil ||
		s.Servers > 0 || s.LaunchFile != "" || s.Needs().Scheduler
}

// Stays is true if the tasks have more to say to each other after the rendezvous.
func (s *Settings) Stays() bool {
	return s.Before != nil || s.HealthCheck != nil || s.Checkpoint != "" || !s.Check && (s.Supervised() || s.Needs().Endpoints)
}

// Needs merges what the chosen frameworks need.
func (s *Settings) Needs() framework.Framework {
	set, _ := framework.Choose(s.Frameworks) // Validate tells of a bad name
	return set.Needs()
}

// Validate finds settings that do not go together.
func (s *Settings) Validate() error {
	if _, err := framework.Choose(s.Frameworks); err != nil {
		return err
	}
	heter := len(s.HeterCounts)+len(s.HeterDevices) > 0
	otherArgs := strings.NewReplacer("${", "", "{RANKSHIM_RESUME_FROM}", "", "{RANKSHIM_RESUME_DIR}",
		"").Replace(strings.Join(s.ResumeArgs, " "))
	var badPattern error
	if s.Checkpoint != "" {
		filled := environ.Fill(s.Checkpoint, func(name string) (string, bool) { return "x", strings.HasPrefix(name, environ.Own) })
		badPattern = glob.Check(filled)
	}
	switch {
	case len(s.Command) == 0 && !s.Check && !s.DryRun:
		return errors.New("no command; write, for example, srun rankshim -- python train.py, or see rankshim --help")
	case s.JSON && !s.Check && !s.DryRun:
		return errors.New("--json is for --dry-run, --check and --status; add one of them")
	case s.Sample > 0:
		return errors.New("--sample is for --status; to override a key of that name, write --set sample=VALUE")
	case s.ResumeArgs != nil && s.Checkpoint == "":
		return errors.New("--resume-args needs --checkpoint, with a pattern for the file that the trainer writes last")
	case strings.Contains(strings.ToUpper(otherArgs), "RANKSHIM_RESUME"):
		return errors.New("--resume-args names a variable that would not be replaced; " +
			"write {RANKSHIM_RESUME_FROM} or {RANKSHIM_RESUME_DIR}, with no $")
	case badPattern != nil:
		return fmt.Errorf("--checkpoint=%s %w", s.Checkpoint, badPattern)
	case s.Requeue && words.ContainsAny(s.Checkpoint, "{RANKSHIM_RUN_ID}", "{RANKSHIM_RUN_DIR}"):
		return errors.New("a requeued job gets a new run id and folder, so --checkpoint would find nothing; " +
			"name the checkpoints after $SLURM_JOB_ID")
	case s.SrunArgs != nil && s.SpareNodes < 0:
		return errors.New("--srun-args is for the step that --spare-nodes starts; add --spare-nodes=0, or give srun its flags")
	case s.LaunchFile != "" && heter:
		return errors.New("--launch-file gives the roles; remove the --heter flags, or the file")
	case s.LaunchFile == "" && s.Scheduler:
		return errors.New("--scheduler is for a Hetu file; add --launch-file, or use --framework=dmlc, which starts one")
	case s.LaunchFile == "" && s.Servers > 0 && !s.Needs().Servers:
		return errors.New("--servers needs a framework that has them; add --framework=dmlc, paddle or tensorflow")
	case heter && (!s.Needs().Heter || s.Servers == 0):
		return errors.New("--heter-workers is for Paddle's parameter server; add --framework=paddle and --servers")
	case len(s.HeterCounts) != len(s.HeterDevices):
		return errors.New("--heter-workers and --heter-devices need one entry each for every stage, as in 2,4 and gpu,cpu")
	case len(s.RoleCommands) > 0 && s.Servers == 0 && s.LaunchFile == "" && !s.Needs().Scheduler:
		return errors.New("--role-command has no role to apply to; add --framework and --servers")
	}
	for _, value := range [][]string{{s.LogDir, s.ResolvedDir, s.RendezvousDir, s.ConfigFile, s.LaunchFile, s.MasterAddr}, s.SrunArgs} {
		if names := environ.Placeholders(strings.Join(value, " "), false); names != nil {
			return fmt.Errorf("{%s} is in a flag that is read before it has a value; it is for commands, overrides and --checkpoint",
				names[0])
		}
	}
	for _, device := range s.HeterDevices {
		if !slices.Contains([]string{"cpu", "gpu", "xpu"}, device) {
			return fmt.Errorf("--heter-devices has %q; each must be cpu, gpu or xpu", device)
		}
	}
	return nil
}

// NodeCommand is that of --before or --health-check.
func (s *Settings) NodeCommand(flag string) Words {
	return map[string]Words{"--before": s.Before, "--health-check": s.HealthCheck}[flag]
}

// CommandOf is the command that a role runs.
func (s *Settings) CommandOf(role roster.Role) []string {
	if argv := s.RoleCommands[role]; argv != nil {
		return argv
	}
	return s.Command
}

// CheckWarnings makes a job's warnings its failure, under --strict.
func (s *Settings) CheckWarnings(warnings []string) error {
	if s.Strict && len(warnings) > 0 {
		return errors.New("stopped by --strict: " + strings.Join(warnings, "; also: "))
	}
	return nil
}

// RunDir is the launch's own folder under --log-dir, or "" if there is none.
func (s *Settings) RunDir(runID string) string {
	if s.LogDir == "" {
		return ""
	}
	return filepath.Join(s.LogDir, runID)
}
