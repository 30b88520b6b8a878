package spec

// Hetu's own launcher forks every role of a host. Below a rankshim that starts the roles too, each
// process would fork them all again, and ps-lite would wait for ever.

import (
	"errors"
	"regexp"

	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/internal/start/script"
)

const hetusLauncher = "hetu.launcher"

// forksHetusRoles is false of code that looks at its role, since it may fork only when it has none.
func forksHetusRoles(code script.Python) bool {
	forks := code.ImportsModule(hetusLauncher) && regexp.MustCompile(`\blaunch(\(| as )`).MatchString(string(code)) ||
		code.Has("launch_graphmix_and_hetu_ps(") // the same, in Hetu's examples for graphs
	if !forks {
		return false
	}
	reads := regexp.MustCompile(`DMLC_ROLE["']\] *=[^=]`).ReplaceAllString(string(code), "")
	return !script.Python(reads).Has("DMLC_ROLE", "RANKSHIM_ROLE")
}

// judgeHetusLauncher returns a note for a job that may be right.
func (t *Task) judgeHetusLauncher(file StatedRunner, r Runner) (notes []string, refusal error) {
	const fault = "the command runs Hetu's own launcher, so each process would start all the roles again, and the job would hang; " +
		"call the training function in place of launch(), and give the servers and the scheduler a --role-command. " +
		"Or leave the roles to Hetu's launcher, and remove --launch-file and --framework"
	isModule := script.Module(t.Command) == hetusLauncher
	switch {
	case !r.frameworks.Needs().Scheduler || !t.forksRoles && !isModule:
	case isModule && (r.workers == 0 || t.RoleCommands[roster.Worker] != nil): // its default is one server, which suits a server
	case isModule || file.addsRoles() || file.Workers > 1:
		return nil, errors.New(fault)
	case t.ID.Size > 1 || r.workers > 1: // Hetu's examples call it in PS mode only, and mpirun starts their hybrid mode
		notes = append(notes, "the script has a call of Hetu's launch(); if a worker reaches it, the job will hang")
	}
	return notes, nil
}
