package spec

// A command that is itself a launcher; see package inner.

import (
	"slices"

	"github.com/rankshim/rankshim/internal/start/environ"
	"github.com/rankshim/rankshim/internal/start/inner"
	"github.com/rankshim/rankshim/internal/start/plan"
	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/internal/sys/words"
)

func (t *Task) innerNode(m Machine) inner.Node {
	n := inner.Node{Env: t.Env, GPUs: len(m.Devices.Entries), NoAccelerator: m.NoAccelerator, Config: m.ReadConfig}
	if t.VirtualLocalRank {
		n.GPUs = min(n.GPUs, 1)
	}
	return n
}

// findLaunchers sets launchers, and says what the server must know of them.
func (s *Spec) findLaunchers(m Machine) (_ plan.Inner, warnings []string, _ error) {
	if s.Traits.AlreadyBootstrapped || s.StandIn != nil {
		return plan.Inner{}, nil, nil
	}
	node := s.innerNode(m)
	for _, l := range inner.Find(s.Command, s.scripts, node) {
		if !l.StartsTasks() {
			s.launchers = append(s.launchers, l)
		} else if err := l.Misplaced(); err != nil && s.Launcher != "none" {
			return plan.Inner{}, nil, err
		} else {
			s.startsTasks = true
		}
	}
	if s.launchers == nil {
		return plan.Inner{}, nil, nil
	}
	first := s.launchers[0]
	described := plan.Inner{Name: first.Name, Trainer: first.Trainer()}
	// A script may run the launcher in one task of each node, and nothing in the others.
	described.MayShare = first.Buried && words.ContainsAny(s.scripts.Shell, "LOCAL_RANK", "LOCALID")
	if s.ID.Size == 1 || described.MayShare { // whatever other nodes there are, the user tells it of them
		return described, nil, nil
	}
	// A script's launchers may be in the branches of an if, so one that fits is enough.
	for _, l := range slices.Backward(s.launchers) {
		warning, refusal := l.Check(node, s.ID.Size)
		if refusal != nil {
			described.Refusal = refusal.Error()
			continue
		}
		s.told, described.Refusal = l, ""
		if warning != "" {
			warnings = append(warnings, warning)
		}
		break
	}
	return described, warnings, nil
}

// onePerNode is true of a job on several nodes with one worker on each. A dry run may have to assume that.
func onePerNode(p Placement) bool {
	return p.Plan.WorldSize > 1 && (p.NodeCount == p.Plan.WorldSize || p.NodeCount < 0 && p.Plan.LocalSize <= 1)
}

// tellLauncher returns the process's command. It also withdraws what a launcher's
// workers would inherit, and take for their own.
func (s *Spec) tellLauncher(t *Trainer, p Placement) []string {
	command := s.CommandOf(t.Role)
	if t.Role != roster.Worker || s.RoleCommands[t.Role] != nil {
		return command
	}
	if s.lightningStarts { // it starts its own workers only if there is no local rank
		t.Env.From("Lightning numbers its own workers").Unset("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "TORCHELASTIC_RUN_ID")
	}
	if s.lightningStarts || s.launchers != nil {
		t.Env.From("not for the workers that it starts").Unset("LOCAL_SIZE", "RANKSHIM_DEVICE_INDEX")
		if s.Env.Get("JAX_LOCAL_DEVICE_IDS") == "" {
			t.Env.Unset("JAX_LOCAL_DEVICE_IDS")
		}
	}
	if s.told == nil || !onePerNode(p) {
		return command
	}
	return s.told.Tell(command, t.Env, inner.Shape{Nodes: p.Plan.WorldSize, Rank: t.Index, MasterAddr: p.MasterAddr,
		MasterPort: p.MasterPort})
}

// mayTrainOnCPUs leaves out DeepSpeed, which ACCELERATE_USE_CPU would turn off.
func (s *Spec) mayTrainOnCPUs(m Machine, env *environ.Env) bool {
	several := s.ID.Size > 1 || s.Runners[0].workers > 1 || s.launchers != nil
	deepspeed := isOn(env.Get("ACCELERATE_USE_DEEPSPEED")) ||
		slices.ContainsFunc(s.Command, func(arg string) bool {
			return arg == "--deepspeed" ||
				words.Value([]string{arg}, "--deepspeed") != ""
		})
	return m.NoAccelerator && several && !deepspeed
}
