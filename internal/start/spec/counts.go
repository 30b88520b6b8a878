package spec

// How many processes a task starts.

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rankshim/rankshim/internal/start/flags"
	"github.com/rankshim/rankshim/internal/start/inner"
	"github.com/rankshim/rankshim/internal/start/plan"
	"github.com/rankshim/rankshim/internal/sys/words"
)

// CountsGPUs says whether the number of GPUs is acted on, and so is worth asking the driver for.
func (t *Task) CountsGPUs(m Machine) bool { return t.sizedByGPUs(m) || t.LaunchFile != "" || t.Check }

// sizedByGPUs is true if a missing GPU would make the job smaller.
func (t *Task) sizedByGPUs(m Machine) bool {
	if t.Workers != flags.OnePerTask || t.Traits.AlreadyBootstrapped {
		return t.Workers == flags.OnePerGPU || t.Workers == flags.OnePerGPUOrOne || t.Workers == flags.OnePerGPUOrCPU
	}
	return slices.ContainsFunc(inner.Find(t.Command, t.scripts, t.innerNode(m)), (*inner.Launcher).CountsGPUs)
}

// checkGPUCount refuses a job that a missing GPU would make smaller, and its batch with it.
func (t *Task) checkGPUCount(m Machine) error {
	_, listed := t.Env.Lookup(m.Devices.Variable)
	shown := len(m.Devices.Entries)
	given, _ := strconv.Atoi(t.Env.Get("SLURM_GPUS_ON_NODE"))
	scheduled := t.Env.Get("PBS_JOBID")+t.Env.Get("LSB_JOBID")+t.Env.Get("FLUX_JOB_ID")+t.Env.Get("_CONDOR_SCRATCH_DIR") != ""
	if given == 0 && t.Env.Get("SLURM_STEP_GPUS") != "" {
		given = strings.Count(t.Env.Get("SLURM_STEP_GPUS"), ",") + 1
	} else if given == 0 && scheduled && m.TooLong != "" {
		given = strings.Count(t.Env.Get(m.TooLong), ",") + 1
	}
	const cure = "; check nvidia-smi there. To go on with fewer, give --nproc-per-node a number"
	switch {
	case !t.sizedByGPUs(m):
	case shown < given && (m.TooLong != "" || !listed && shown > 0 && t.ID.LocalSize == 1):
		return fmt.Errorf("the scheduler gave %d GPUs, but the driver shows %d on %s, so the job would be smaller%s",
			given, shown, t.ID.Node, cure)
	case t.Workers == flags.OnePerGPUOrOne && m.DriverError != nil && !listed:
		return fmt.Errorf("the GPUs on %s cannot be counted (%w)%s", t.ID.Node, m.DriverError, cure)
	}
	return nil
}

func (t *Task) driverWarnings(m Machine) (warnings []string) {
	if m.DriverError != nil && m.NoDriver { // it names no node, so a job tells it once
		t.Notes = append(t.Notes, "this rankshim was built without NVML, so it knows NVIDIA's GPUs only from CUDA_VISIBLE_DEVICES, "+
			"and cannot see "+
			"their health, load or nearby CPUs; use a release's default build, or install it again with gcc and without CGO_ENABLED=0")
	} else if m.DriverError != nil {
		warnings = append(warnings, "no GPUs are known on "+t.ID.Node+": "+m.DriverError.Error())
	}
	if m.TooLong == "" {
		return warnings
	}
	text := fmt.Sprintf("%s=%.200s lists GPUs that the driver does not show on %s, so only %d are counted; "+
		"correct it, or leave it to the scheduler", m.TooLong, t.Env.Get(m.TooLong), t.ID.Node, len(m.Devices.Entries))
	if t.Workers < 0 { // the job has fewer ranks than it seems to
		return append(warnings, text)
	}
	t.Notes = append(t.Notes, text)
	return warnings
}

func (t *Task) countWorkers(file StatedRunner, gpus int, m Machine) (int, error) {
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

// completeRunner fills in what a launch file leaves to the flags, the launcher or the platform.
func (t *Task) completeRunner(file StatedRunner, gpus int) (StatedRunner, error) {
	if t.LaunchFile != "" && (t.Servers > 0 || t.Scheduler) {
		if !file.IsHetus() {
			return file, fmt.Errorf("%s gives the roles; "+
				"remove --servers and --scheduler, which are for a Hetu file with a shared: section", t.LaunchFile)
		}
		// As under Hetu's own -n and --sched, the flags take the place of launch:.
		file.Workers, file.HostServers = -1, 0
		file.Servers, file.Scheduler = t.Servers, t.Scheduler
		if t.Workers == flags.OnePerTask {
			file.Workers = 0
		}
	}
	switch hosts := len(file.Hosts); {
	case hosts == 0:
		return t.withPlatformsWorkers(file, gpus)
	case hosts != t.ID.Size:
		return file, fmt.Errorf("%s lists %d host(s), but there are %d task(s); rankshim never uses ssh, so start a task for each, "+
			"as with srun --nodes=%[2]d --ntasks-per-node=1 rankshim", t.LaunchFile, hosts, t.ID.Size)
	}
	// Provisional: the server matches again, when it knows every node's name.
	own := file.Hosts[plan.MatchHosts(file.Hosts, plan.LikelyNodes(t.ID))[t.ID.Rank]]
	file.Workers, file.HostServers, file.Scheduler = own.Workers, own.Servers, own.Scheduler
	return file, nil
}

// withPlatformsWorkers starts a worker on each of the first GPUs, as PaddleRec does for TRAINER_GPU_CARD_COUNT.
// The count is a node's, so it yields to --nproc-per-node, and to a launcher that starts several tasks there.
func (t *Task) withPlatformsWorkers(file StatedRunner, gpus int) (StatedRunner, error) {
	name := file.WorkerCount
	if name == "" || t.Env.Get(name) == "" || t.Workers != flags.OnePerTask || t.ID.LocalSize > 1 {
		return file, nil
	}
	count, ok := words.Int(t.Env.Get(name), 1, plan.MaxProcesses)
	switch {
	case !ok:
		return file, fmt.Errorf("%s=%.80q is not a whole number from 1 to %d", name, t.Env.Get(name), plan.MaxProcesses)
	case count > gpus:
		return file, fmt.Errorf("%s=%d, but %s has %d visible GPU(s); ask for more, or lower the count", name, count, t.ID.Node, gpus)
	case file.Workers == count:
		return file, nil
	case file.Workers >= 0:
		file.Warnings = append(slices.Clone(file.Warnings), fmt.Sprintf("selected_gpus of runner %q is ignored, because %s=%d; "+
			"remove one, or make them agree", file.Name, name, count))
	}
	file.Workers, file.DeviceIndexes = count, nil
	return file, nil
}
