// Package spec turns what the user asked for into the processes to start. It
// is pure, and goes in four steps, each of which returns a new value:
//
//	Identify        settings and the launcher's identity -> Task
//	Task.Override   the user's variables                 -> Task
//	NewSpec         the launch file and the machine      -> Spec
//	Spec.Trainers   this task's part of the plan         -> arguments and environments
package spec

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rankshim/rankshim/internal/start/framework"
	"github.com/rankshim/rankshim/internal/start/plan"
	"github.com/rankshim/rankshim/internal/sys/words"
)

// Values of Settings.Workers other than a count.
const (
	OnePerTask     = 0
	OnePerGPU      = -1
	onePerGPUOrOne = -2 // Kubeflow's "auto"
	OnePerCPU      = -3
	OnePerGPUOrCPU = -4
)

// Settings is what the user asked for.
type Settings struct {
	Check, DryRun, Strict bool

	Timeout, NodeTimeout time.Duration
	MasterAddr           string
	MasterPort           int
	Interface            string
	RendezvousDir        string
	Secret               string

	ConfigFile                 string
	Expand, RankArgs           bool
	Frameworks                 []string
	VirtualLocalRank, BindCPUs bool

	Supervise       bool
	Workers         int
	Nodes, NodeRank int // NodeRank is -1 if not given
	Grace           time.Duration
	HangTimeout     time.Duration
	MaxRestarts     int
	LogDir          string
	TagOutput       bool
	ShowRanks       []int // nil for all

	Before     []string
	Requeue    bool
	SpareNodes int // -1 if not given
	SrunArgs   []string
	EndWith    []int
	StdinRank  int // -1 if not given

	Servers      int
	Scheduler    bool
	RoleCommands map[plan.Role][]string
	HeterCounts  []int
	HeterDevices []string
	LaunchFile   string

	Command  []string
	Torchrun *Torchrun
}

// Supervised is true of every flag that only a supervisor can honour.
func (s *Settings) Supervised() bool {
	return s.Supervise || s.Workers != OnePerTask || s.MaxRestarts > 0 || s.HangTimeout > 0 ||
		s.Requeue || s.SpareNodes >= 0 || s.EndWith != nil || s.StdinRank >= 0 ||
		s.LogDir != "" || s.TagOutput || s.ShowRanks != nil ||
		s.Servers > 0 || s.LaunchFile != "" || s.needs().Scheduler
}

// Stays is true if the tasks have more to say to each other after the rendezvous.
func (s *Settings) Stays() bool {
	return s.Before != nil || !s.Check && (s.Supervised() || s.needs().Endpoints)
}

func (s *Settings) needs() framework.Framework {
	set, _ := framework.Choose(s.Frameworks) // Validate tells of a bad name
	return set.Needs()
}

// Validate finds settings that do not go together.
func (s *Settings) Validate() error {
	if _, err := framework.Choose(s.Frameworks); err != nil {
		return err
	}
	heter := len(s.HeterCounts)+len(s.HeterDevices) > 0
	switch {
	case len(s.Command) == 0 && !s.Check && !s.DryRun:
		return errors.New("no command; write, for example, srun rankshim -- python train.py, or see rankshim --help")
	case s.SrunArgs != nil && s.SpareNodes < 0:
		return errors.New("--srun-args is for the step that --spare-nodes starts; add --spare-nodes=0, or give srun its flags")
	case s.LaunchFile != "" && heter:
		return errors.New("--launch-file gives the roles; remove the --heter flags, or the file")
	case s.LaunchFile == "" && s.Scheduler:
		return errors.New("--scheduler is for a Hetu file with only shared:; add --launch-file, or use --framework=dmlc, which starts one")
	case s.LaunchFile == "" && s.Servers > 0 && !s.needs().Servers:
		return errors.New("--servers needs a framework that has them; add --framework=dmlc, paddle or tensorflow")
	case heter && (!s.needs().Heter || s.Servers == 0):
		return errors.New("--heter-workers is for Paddle's parameter server; add --framework=paddle and --servers")
	case len(s.HeterCounts) != len(s.HeterDevices):
		return errors.New("--heter-workers and --heter-devices need one entry each for every stage, as in 2,4 and gpu,cpu")
	case len(s.RoleCommands) > 0 && s.Servers == 0 && s.LaunchFile == "" && !s.needs().Scheduler:
		return errors.New("--role-command has no role to apply to; add --framework and --servers")
	}
	for _, device := range s.HeterDevices {
		if !slices.Contains([]string{"cpu", "gpu", "xpu"}, device) {
			return fmt.Errorf("--heter-devices has %q; each must be cpu, gpu or xpu", device)
		}
	}
	return nil
}

func (s *Settings) commandOf(role plan.Role) []string {
	if argv := s.RoleCommands[role]; argv != nil {
		return argv
	}
	return s.Command
}

// ParseWorkers reads a value of --nproc-per-node.
func ParseWorkers(text string) (count int, ok bool) {
	switch text {
	case "gpu":
		return OnePerGPU, true
	case "cpu":
		return OnePerCPU, true
	case "auto":
		return OnePerGPUOrCPU, true
	}
	return words.Int(text, 1, plan.MaxProcesses)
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
