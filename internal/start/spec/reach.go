package spec

// Whether a changed config reaches the trainer.

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/sys/words"
)

const resolvedConfig = "RANKSHIM_RESOLVED_CONFIG"

// checkReach refuses a change that the trainer has no way to see. It also sets byFolder.
func (s *Spec) checkReach(m Machine) (warnings []string, _ error) {
	c := s.Config
	if !c.Changed || len(s.Command) == 0 {
		return nil, nil
	}
	texts := slices.Concat(s.ConfigRequest().Args, s.ResumeArgs, []string{s.scripts.Text, m.Program})
	for _, v := range s.overrides {
		texts = append(texts, v.Value)
	}
	text := strings.Join(texts, " ")
	mentioned := strings.Contains(text, resolvedConfig)
	s.byFolder = mentioned && (c.Hydra && s.ResolvedDir == "" ||
		words.ContainsAny(text, resolvedConfig+"%/*", "--config-path", "--config-dir"))
	switch {
	case s.ResolvedDir != "":
	case c.OnlyInFile && !mentioned:
		return nil, fmt.Errorf("the overrides would not reach the trainer, since none of its arguments is %s; "+
			"give it that file as an argument of its own, "+
			"or have it read $%s. If it does that already, add --resolved-dir=DIR. For a plain variable, use --env", c.File, resolvedConfig)
	case (c.OnlyInFile || s.byFolder) && s.containerOf(s.Command, s.Env).ownTmp:
		warnings = append(warnings, "the changed config goes below TMPDIR, which this container may not see; "+
			"give --resolved-dir a directory that it does")
	}
	return warnings, nil
}

// Delivery says how this task is to deliver the config.
func (s *Spec) Delivery(part config.Part) config.Delivery {
	return config.Delivery{Part: part, ByFolder: s.byFolder}
}
