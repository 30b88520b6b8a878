package start

// The changed config is written just before each attempt, since its placeholders
// have their values only then, and --before may have filled its folder.

import (
	"context"

	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/start/spec"
	"github.com/rankshim/rankshim/internal/sys/waiting"
)

// Deliver returns the placement with its config. --dry-run and --check write none.
func Deliver(s *spec.Spec, p spec.Placement, limit waiting.Limit) (_ spec.Placement, err error) {
	if s.Config.File == "" && s.Config.Vars == nil {
		return p, nil
	}
	c, err := s.ConfigFor(p)
	if err != nil {
		return p, Common(err)
	}
	part := config.Await
	switch {
	case s.Check: // only --before and --health-check run, and they get the original
		p.Config = new(*c)
		p.Config.Path = c.File
		return p, nil
	case s.DryRun:
		part = config.Name
	case p.FirstOnNode:
		part = config.Write
	}
	p.Config, err = waiting.For(limit, copysFolder(s), func(context.Context) (*config.Result, error) { return c.Deliver(s.Delivery(part)) })
	return p, err
}

func copysFolder(s *spec.Spec) string {
	if s.ResolvedDir != "" {
		return "--resolved-dir " + s.ResolvedDir + noAnswer
	}
	return "the folder for the copy of " + s.Config.File + noAnswer
}
