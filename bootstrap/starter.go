package bootstrap

// A container that clears the environment makes each task look like a job of one.
// Its ancestors still show what started it, and in a pid namespace of its own,
// Slurm's cgroup does.

import (
	"strconv"
	"strings"

	"github.com/rankshim/rankshim/internal/sys/kernelfs"
)

// maxAncestors bounds the search, which every lone process pays for.
const maxAncestors = 16

// findStarter names the launcher of which this process is a task, or gives "" if
// there is none, or the job is known to have one task.
func findStarter(proc string, parent int, terminal bool) (starter string) {
	// "0::/system.slice/slurmstepd.scope/job_41/step_0/user/task_1"
	var cgroupStep string
	for line := range strings.Lines(procFile(proc, "self", "cgroup")) {
		if job, step, found := strings.Cut(line, "/step_"); found && strings.Contains(job, "slurm") {
			cgroupStep = step
		}
	}
	// Below a terminal is somebody's shell, as in `srun --pty apptainer shell`.
	slurmStep := func(step string) string {
		if step == "" || step[0] < '0' || step[0] > '9' || terminal { // or "batch", "extern", "interactive"
			return ""
		}
		return "srun"
	}
	var below []string
	for parent > 0 && len(below) < maxAncestors {
		pid := strconv.Itoa(parent)
		var name string
		stat, _ := kernelfs.ReadStat(proc + "/" + pid)
		name, parent = stat.Name, stat.Parent()
		switch strings.TrimSuffix(name, "-wlm") {
		case "sshd", "sshd-session": // a login, even if Slurm has adopted it into a job
			return ""
		case "slurmstepd": // "slurmstepd: [41.0]"
			_, step, _ := strings.Cut(procFile(proc, pid, "cmdline"), ".")
			starter = slurmStep(step)
		case "mpirun", "mpirun.openmpi", "mpiexec", "orterun", "orted", "prterun", "prted", "hydra_pmi_proxy", "pmi_proxy":
			starter = "mpirun"
		case "flux-shell":
			starter = "Flux"
		default:
			if strings.HasPrefix(name, "flux-broker") { // an instance's script or shell
				return ""
			}
			below = append(below, pid)
			continue
		}
		// The launcher's own child, unless that is this process, still has the variables.
		if len(below) > 0 {
			env := strings.Split(procFile(proc, below[len(below)-1], "environ"), "\x00")
			id, err := Detect(Process{Env: env})
			if err == nil && id.Size == 1 && (id.Launcher != none.name || index(env)["SLURM_JOB_ID"] != "") {
				return ""
			}
		}
		return starter
	}
	return slurmStep(cgroupStep)
}
