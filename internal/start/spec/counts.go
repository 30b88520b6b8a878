package spec

// How many processes a task starts.

import (
	"errors"
	"fmt"

	"github.com/rankshim/rankshim/internal/compat/launchfile"
	"github.com/rankshim/rankshim/internal/start/flags"
	"github.com/rankshim/rankshim/internal/start/plan"
)

// CountsGPUs says whether the number of GPUs is acted on, and so is worth asking the driver for.
func (t *Task) CountsGPUs() bool {
	return t.Workers == flags.OnePerGPU || t.Workers == flags.OnePerGPUOrOne || t.Workers == flags.OnePerGPUOrCPU || t.LaunchFile != "" || t.Check
}

func (t *Task) countWorkers(file launchfile.Runner, gpus int, m Machine) (int, error) {
	switch {
	case file.OneTask && t.ID.Size > 1:
		return 0, fmt.Errorf("runner %q of %s runs on one host, but the launcher started %d tasks; "+
			"start one, or use the class cluster_train", file.Name, t.LaunchFile, t.ID.Size)
	case file.Workers >= 0 && t.Workers != flags.OnePerTask:
		return 0, fmt.Errorf("%s gives the number of workers; remove --nproc-per-node", t.LaunchFile)
	case file.Workers >= 0:
		return file.Workers, nil
	case t.Workers == flags.OnePerGPU && gpus == 0:
		return 0, errors.New("--nproc-per-node=gpu finds no GPU (" + t.whyNoGPU(m) + "); ask the scheduler for some, or give a number")
	case t.Workers == flags.OnePerCPU || t.Workers == flags.OnePerGPUOrCPU:
		return t.countAuto(gpus, m)
	case t.Workers == flags.OnePerGPU || t.Workers == flags.OnePerGPUOrOne:
		return max(gpus, 1), nil
	}
	return max(int(t.Workers), 1), nil
}

// countAuto is --nproc-per-node=auto and cpu, which mean what they do to torchrun.
func (t *Task) countAuto(gpus int, m Machine) (int, error) {
	_, listed := t.Env.Lookup(m.Devices.Variable)
	switch {
	case t.Workers == flags.OnePerCPU:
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

func (t *Task) whyNoGPU(m Machine) string {
	list, set := t.Env.Lookup(m.Devices.Variable)
	switch {
	case m.TooLong != "":
		return fmt.Sprintf("the driver does not show the first of %s=%q", m.TooLong, t.Env.Get(m.TooLong))
	case set:
		return fmt.Sprintf("%s=%q", m.Devices.Variable, list)
	case m.DriverError != nil:
		return m.DriverError.Error()
	case m.NoDriver:
		return "CUDA_VISIBLE_DEVICES is not set, and this rankshim was built without NVML"
	}
	return "the driver shows none"
}

// completeRunner fills in what a Hetu file leaves to the flags or to the launcher.
func (t *Task) completeRunner(file launchfile.Runner) (launchfile.Runner, error) {
	if t.LaunchFile != "" && (t.Servers > 0 || t.Scheduler) {
		if !file.OnlyShared() {
			return file, fmt.Errorf("%s gives the roles; remove --servers and --scheduler, which are for a Hetu file with only a shared: section", t.LaunchFile)
		}
		file.Servers, file.Scheduler = t.Servers, t.Scheduler
		if t.Workers == flags.OnePerTask {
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
	// Provisional: the server matches again, when it knows every node's name.
	own := file.Hosts[plan.MatchHosts(file.Hosts, plan.LikelyNodes(t.ID))[t.ID.Rank]]
	file.Workers, file.HostServers, file.Scheduler = own.Workers, own.Servers, own.Scheduler
	return file, nil
}
