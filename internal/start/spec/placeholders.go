package spec

// Placeholders in the commands and the overrides. Their values are known only just before an
// attempt, but their names are known before the rendezvous, and a mistake is refused there.

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/start/environ"
)

// ConfigFor returns the config of one attempt, for Placement.Config once it has been delivered.
func (s *Spec) ConfigFor(p Placement) (*config.Result, error) { return s.Config.Fill(s.sameForAll(p)) }

func (s *Spec) configOf(p Placement) *config.Result { return cmp.Or(p.Config, s.Config) }

// sameForAll has the placeholders that a config may hold, since all ranks of a node read one copy.
func (s *Spec) sameForAll(p Placement) config.Values {
	env, values := s.Env.Clone(), config.Values{}
	s.setLaunch(env, p)
	for _, name := range []string{"RANKSHIM_RUN_ID", "RANKSHIM_RUN_DIR", "RANKSHIM_RESUME_FROM", "RANKSHIM_RESUME_DIR"} {
		if value, set := env.Lookup(name); set {
			values[name] = value
		}
	}
	if s.StandIn != nil {
		p.NodeCount = s.ID.Size
	}
	if s.Expand {
		values["WORLD_SIZE"], values["GROUP_WORLD_SIZE"] = environ.Number(p.Plan.WorldSize), environ.Number(p.NodeCount)
		values["MASTER_ADDR"], values["MASTER_PORT"] = p.MasterAddr, environ.Number(p.MasterPort)
		values["TORCHELASTIC_RESTART_COUNT"] = environ.Number(p.Restart)
	}
	return values
}

// setOverrides sets the user's variables for one process. One whose placeholder has no value is left out, with an error.
func (s *Spec) setOverrides(env *environ.Env, p Placement) (problem error) {
	c := s.configOf(p)
	if c.Path != "" {
		env.From("--config").Set("RANKSHIM_RESOLVED_CONFIG", c.Path)
	}
	s.applyOverrides(env)
	if c == s.Config && !slices.ContainsFunc(s.overrides, func(v config.Var) bool { return v.Late }) {
		return nil
	}
	exported := map[string]bool{}
	for _, v := range s.overrides {
		exported[v.Name] = true
	}
	for _, v := range c.Vars {
		value := []string{v.Value}
		var err error
		if v.Late {
			value, err = env.Expand(value, s.Expand)
		}
		problem = cmp.Or(problem, err)
		if err == nil && exported[v.Name] {
			env.From(v.Source).Set(v.Name, value[0])
		}
	}
	return problem
}

// expandCommand leaves the program's name alone, and rankshim's own placeholders after an inner rankshim.
func expandCommand(command []string, env *environ.Env, expand bool) ([]string, error) {
	inner := slices.IndexFunc(command, func(arg string) bool { return filepath.Base(arg) == "rankshim" })
	if inner < 0 || inner > 0 && !slices.Contains(command[inner:], "--") { // such as the value of --project
		inner = len(command) - 1
	}
	args, err := env.Expand(command[1:inner+1], expand)
	for _, arg := range command[inner+1:] {
		args = append(args, environ.Fill(arg, func(name string) (string, bool) {
			value, known := env.Placeholder(name, expand)
			return value, known && expand
		}))
	}
	return append(command[:1:1], args...), err
}

// checkPlaceholders builds what this task would start, with "<pending>" for what it cannot know yet.
func (s *Spec) checkPlaceholders() (notes []string, _ error) {
	texts := slices.Concat(s.ConfigRequest().Args, s.ResumeArgs, s.Before, s.HealthCheck, []string{s.Checkpoint, s.Overrides})
	for _, edit := range s.Edits {
		texts = append(texts, edit.Text)
	}
	used := environ.Placeholders(strings.Join(texts, " "), s.Expand)
	if used == nil && !s.Expand {
		return nil, nil
	}
	p, _, err := s.PlanLocally(0)
	if err != nil || len(p.Plan.Processes) == 0 {
		return nil, nil // the rendezvous tells of that mistake
	}
	if _, err := s.CheckpointPattern(p); err != nil {
		return nil, fmt.Errorf("--checkpoint: %w", err)
	}
	p.Config = new(*s.Config)
	if s.Config.File != "" {
		p.Config.Path = environ.Pending
	}
	for _, flag := range nodeFlags {
		if s.NodeCommand(flag) == nil {
			continue
		}
		if _, err := s.ForNode(flag, p); err != nil {
			return nil, fmt.Errorf("%s: %w", flag, err)
		}
	}
	if s.Checkpoint != "" || s.Traits.Nested { // the outer rankshim may have --checkpoint
		p.Checkpoint = environ.Pending
	}
	var t Trainer
	if err := s.build(&t, p, p.Plan.Processes[0]); errors.As(err, new(environ.NoValue)) {
		return nil, err
	} else if err != nil {
		return nil, nil // it is told when the real values are known
	}
	if err := s.checkInConfig(p, t.Env); err != nil {
		return nil, err
	}
	if typed, near := t.Env.Misspelt(texts); typed != "" && s.Expand {
		notes = append(notes, fmt.Sprintf("--expand leaves {%s} as it is; did you mean {%s}?", typed, near))
	}
	return notes, nil
}

func (s *Spec) checkInConfig(p Placement, env *environ.Env) error {
	allowed := s.sameForAll(p)
	for _, name := range s.Config.Placeholders {
		_, same := allowed[name]
		switch _, known := env.Placeholder(name, s.Expand); {
		case same:
		case name == "RANKSHIM_RESOLVED_CONFIG":
			return errors.New("a config cannot hold {RANKSHIM_RESOLVED_CONFIG}, since its name depends on its content; " +
				"use it in an argument or in --env")
		case known:
			return fmt.Errorf("{%s} may differ between ranks, but they all read one config; use it in an argument or in --env", name)
		case strings.HasPrefix(name, environ.Own):
			return environ.NoValue{Name: name}
		}
	}
	_, err := s.ConfigFor(p)
	return err
}
