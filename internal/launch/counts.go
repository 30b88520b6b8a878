package launch

// How many processes a task starts, where that is not a plain number.

import (
	"errors"
	"fmt"

	"github.com/rankshim/rankshim/internal/launchfile"
	"github.com/rankshim/rankshim/internal/plan"
)

// countAuto is --nproc-per-node=auto and cpu, which mean what they do to torchrun.
func (t *Task) countAuto(gpus int, m Machine) (int, error) {
	_, listed := t.Env.Lookup(m.Devices.Variable)
	switch {
	case t.Workers == OnePerCPU:
	case gpus > 0:
		return gpus, nil
	case m.DriverError != nil && !listed:
		return 0, errors.New("--nproc-per-node=auto cannot tell whether there are GPUs (" + t.whyNoGPU(m) + "); give a number, or cpu")
	case m.NoDriver && !listed:
		t.Notes = append(t.Notes, "--nproc-per-node=auto counts CPUs, since "+t.whyNoGPU(m))
	}
	cpus := 0
	for _, core := range m.Cores {
		cpus += len(core)
	}
	return max(cpus, 1), nil
}

// completeRunner fills in what a Hetu file leaves to the flags or to the launcher.
func (t *Task) completeRunner(file launchfile.Runner) (launchfile.Runner, error) {
	if t.LaunchFile != "" && (t.Servers > 0 || t.Scheduler) {
		if !file.OnlyShared() {
			return file, fmt.Errorf("%s gives the roles; remove --servers and --scheduler, which are for a Hetu file with only a shared: section", t.LaunchFile)
		}
		file.Servers, file.Scheduler = t.Servers, t.Scheduler
		if t.Workers == OnePerTask {
			file.Workers = 0
		}
	}
	switch hosts := len(file.Hosts); {
	case hosts == 0:
		return file, nil
	case hosts != t.ID.Size:
		return file, fmt.Errorf("%s lists %d host(s), but there are %d task(s); rankshim never uses ssh, so start a task for each, "+
			"as with srun --nodes=%[2]d --ntasks-per-node=1 rankshim", t.LaunchFile, hosts, t.ID.Size)
	}
	// The rendezvous, which knows every node's name, has the last word.
	own := file.Hosts[plan.MatchHosts(file.Hosts, plan.LikelyNodes(t.ID))[t.ID.Rank]]
	file.Workers, file.HostServers, file.Scheduler = own.Workers, own.Servers, own.Scheduler
	return file, nil
}
