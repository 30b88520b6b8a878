package spec

// A job whose roles were given before rankshim started; see framework.Inherited. A launch of one
// process keeps its role. Any other launch would replace the job, and is refused, except that
// several tasks may replace a job of workers alone: they find each other at the rendezvous.

import (
	"fmt"
	"slices"

	"github.com/rankshim/rankshim/internal/start/environ"
	"github.com/rankshim/rankshim/internal/start/framework"
)

func (t *Task) inheritedJob(name string) *framework.Inherited {
	i := slices.IndexFunc(t.inherited, func(job framework.Inherited) bool { return job.Framework == name })
	if i < 0 {
		return nil
	}
	return &t.inherited[i]
}

// keptFramework returns the one among names whose variables must stay as they are, if any.
func (t *Task) keptFramework(names []string, file StatedRunner, workers int) (string, error) {
	oneProcess := t.ID.Size == 1 && workers == 1 && t.Servers == 0 && len(t.RoleCommands) == 0
	for _, name := range names {
		job := t.inheritedJob(name)
		switch {
		case job == nil, !job.Servers && t.ID.Size > 1:
		case job.Role == "worker" && file.IsHetus() && !file.addsRoles(): // the file names the scheduler of these workers
		case job.Role != "" && oneProcess && file.fits(job):
			return name, nil
		default:
			return "", t.wouldReplace(job)
		}
	}
	return "", nil
}

// fits is true if the runner can be one process of the job.
func (r StatedRunner) fits(job *framework.Inherited) bool {
	switch r.Framework {
	case "": // the flags, or a file that starts only workers
		return true
	case "paddle":
		return !r.OneTask && job.Servers == (r.Servers > 0)
	}
	return false
}

func (t *Task) wouldReplace(job *framework.Inherited) error {
	cure := "To keep that job, start one process here, with no --servers, --nproc-per-node or --role-command"
	switch {
	case !job.Servers:
		cure = "To join its nodes, add --nnodes, --node-rank and --master-addr"
	case t.LaunchFile != "" && job.Framework == "paddle":
		cure += ", and a runner of the class cluster_train in ps mode"
	case t.LaunchFile != "":
		cure = "To keep that job, leave out --launch-file"
	case t.ID.Size > 1:
		cure = "To keep that job, leave out --framework, --servers and --nproc-per-node"
	}
	return fmt.Errorf("%s=%.80s already gives this process a place in a %s job, but rankshim would start a separate job. %s. "+
		"For a separate job, unset %[1]s", job.Variable, t.Env.Get(job.Variable), job.Framework, cure)
}

// leaveInheritedMaster withdraws the master of a job of one from a member of Paddle's collective job.
// Paddle prefers MASTER_ADDR and MASTER_PORT to its own variables, so each member would wait at a port of its own.
func (s *Spec) leaveInheritedMaster(env *environ.Env, p Placement) {
	job := s.inheritedJob("paddle")
	if job == nil || job.Servers || p.Plan.WorldSize != 1 || s.portSource != fromRendezvous || s.Traits.AlreadyBootstrapped {
		return
	}
	if job.Role != "" || s.launchers != nil {
		env.From("Paddle's job has a master already").Unset("MASTER_PORT", "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
		if s.addrSource == fromRendezvous {
			env.Unset("MASTER_ADDR")
		}
	}
}
