package main

// Each role's command.

import (
	"cmp"

	"github.com/rankshim/rankshim/internal/environ"
	"github.com/rankshim/rankshim/internal/plan"
	"github.com/rankshim/rankshim/internal/proc"
)

func (j *job) commandOf(role plan.Role) []string {
	if argv := j.roleCommands[role]; argv != nil {
		return argv
	}
	return j.command
}

func findCommand(env *environ.Env, name string) (string, error) {
	path, set := env.Lookup("PATH")
	if !set {
		path = proc.DefaultPath
	}
	return proc.Find(name, path)
}

// findCommands fails the job before any rank has started. A dry run may be on a
// login node, which need not have the trainer.
func (j *job) findCommands() error {
	var problem error
	for _, role := range []plan.Role{plan.Worker, plan.Server, plan.Scheduler, plan.Heter} {
		if argv := j.commandOf(role); len(argv) > 0 && (role == plan.Worker || j.roleCommands[role] != nil) {
			_, err := findCommand(j.env, argv[0])
			problem = cmp.Or(problem, err)
		}
	}
	if problem != nil && j.dryRun {
		j.warnings, problem = append(j.warnings, problem.Error()), nil
	}
	return problem
}
