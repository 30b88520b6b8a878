package spec

// What is done once on a node: --before, --health-check, and the search for a checkpoint.

import (
	"strings"

	"github.com/rankshim/rankshim/internal/start/environ"
	"github.com/rankshim/rankshim/internal/sys/glob"
)

// Command is one that is ready to run.
type Command struct {
	File      string
	Argv, Env []string
}

// ForNode returns the command of --before or --health-check.
func (s *Spec) ForNode(flag string, p Placement) (Command, error) {
	env := s.nodeEnv(p)
	argv, err := expandCommand(s.NodeCommand(flag), env, false)
	return Command{s.nodeFiles[flag], argv, env.List()}, err
}

// nodeEnv is for no rank, so it has only the node's variables, and not the launcher's connection.
func (s *Spec) nodeEnv(p Placement) *environ.Env {
	env := s.Env.Clone()
	s.setLaunch(env, p)
	env.Set("RANKSHIM_NODE_ADDR", p.Addr)
	env.SetInt("NODE_RANK", p.NodeRank)
	env.Unset("RANKSHIM_DRIVER")
	unsetPMI(env)
	_ = s.setOverrides(env, p) // an override with a placeholder such as {RANK} has no value here
	for _, v := range s.overrides {
		if v.Late && environ.Placeholders(env.Get(v.Name), s.Expand) != nil {
			env.Unset(v.Name)
		}
	}
	return env
}

// CheckpointPattern is that of --checkpoint, with its placeholders replaced.
func (s *Spec) CheckpointPattern(p Placement) (pattern string, err error) {
	env := s.nodeEnv(p)
	pattern = environ.Fill(s.Checkpoint, func(name string) (string, bool) {
		value, known := env.Placeholder(name, false)
		if !known && strings.HasPrefix(name, environ.Own) {
			err = environ.NoValue{Name: name}
		}
		return glob.Escape(value), known
	})
	return pattern, err
}
