package main

// The user's overrides, less those that would split the job.

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rankshim/rankshim/internal/config"
	"github.com/rankshim/rankshim/internal/environ"
)

// agreed are the variables on which all ranks must agree.
var agreed = []string{"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "NODE_RANK", "GROUP_RANK", "GROUP_WORLD_SIZE"}

func (j *job) applyOverrides() (err error) {
	if j.resolved, err = config.Resolve(j.config); err != nil {
		return err
	}
	j.warnings = append(j.warnings, j.resolved.Warnings...)
	j.env = environ.New(j.self.Env)
	for _, v := range j.resolved.Vars {
		reserved := slices.Contains(agreed, v.Name) || strings.HasPrefix(v.Name, "RANKSHIM_")
		switch {
		case reserved && !v.Overridden:
			j.warnings = append(j.warnings, fmt.Sprintf("%s in %s is not exported, because rankshim sets that variable; "+
				"read it from RANKSHIM_RESOLVED_CONFIG", v.Name, v.Source))
		case reserved && strings.HasPrefix(v.Name, "RANKSHIM_"):
			return fmt.Errorf("%s cannot be overridden; rankshim's own settings are flags, or variables set before it starts", v.Name)
		case reserved:
			return fmt.Errorf("%s cannot be overridden, because all ranks must agree on it; it follows from the launcher's tasks", v.Name)
		case v.Name == "MASTER_ADDR":
			if j.masterAddr == "" {
				j.adoptMaster(v.Source, v.Value, 0)
			}
		case v.Name == "MASTER_PORT":
			var p parser
			port := p.int(option{text: v.Value}, 1, 65535, 0)
			if p.err != nil {
				return fmt.Errorf("MASTER_PORT=%q is not a whole number from 1 to 65535", v.Value)
			} else if j.masterPort == 0 {
				j.adoptMaster(v.Source, "", port)
			}
		default:
			j.overrides = append(j.overrides, v)
		}
	}
	j.override(j.env)
	if path := j.resolved.Path(); path != "" {
		j.env.From("--config").Set("RANKSHIM_RESOLVED_CONFIG", path)
	}
	return nil
}

func (j *job) override(env *environ.Env) {
	for _, v := range j.overrides {
		env.From(v.Source).Set(v.Name, v.Value)
	}
}
