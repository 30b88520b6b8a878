package main

// A stage is one job to plan and run. The flags describe one; a launch file is
// another way to say the same, and may describe several to run in turn.

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/framework"
	"github.com/rankshim/rankshim/internal/gpu"
	"github.com/rankshim/rankshim/internal/launchfile"
	"github.com/rankshim/rankshim/internal/plan"
	"github.com/rankshim/rankshim/internal/proc"
)

type stage struct {
	launchfile.Stage
	frameworks framework.Set
	offer      plan.Offer
	rules      plan.Rules
}

func (j *job) makeStages() (err error) {
	stated := []launchfile.Stage{{Workers: -1, Servers: j.servers, Scheduler: j.needs().Scheduler, JobWorkers: -1, JobServers: -1}}
	if j.launchFile != "" {
		if stated, err = launchfile.Read(j.launchFile, func() []string { return j.gpus.visible().Entries }); err != nil {
			return err
		}
	}
	for _, s := range stated {
		st, err := j.makeStage(s)
		if err != nil {
			return err
		}
		j.stages, j.warnings = append(j.stages, st), append(j.warnings, s.Warnings...)
	}
	return nil
}

func (j *job) makeStage(s launchfile.Stage) (st stage, err error) {
	names := j.frameworks
	if s.Framework != "" {
		names = append(slices.Clone(names), s.Framework)
	}
	st.Stage = s
	if st.frameworks, err = framework.Choose(names); err != nil {
		return st, err
	}
	st.rules = plan.Rules{Servers: s.Servers, Heter: j.heterCounts, JobWorkers: s.JobWorkers, JobServers: s.JobServers}
	st.offer = plan.Offer{
		Workers: s.Workers, Cards: s.Cards, FanOut: s.Workers >= 0 || j.nproc != onePerTask,
		Devices: j.gpus.visible(), Virtual: j.virtual, Bind: j.bind,
		Servers: s.HostServers, Scheduler: s.Scheduler, Config: j.resolved.Digest, Flags: j.sharedFlags(st),
	}
	if s.NoGPU {
		st.offer.Devices = bootstrap.Devices{Variable: st.offer.Devices.Variable}
	}
	gpus := len(st.offer.Devices.Entries)
	switch {
	case s.OneTask && j.id.Size > 1:
		return st, fmt.Errorf("runner %q of %s runs on one host, but the launcher started %d tasks; "+
			"start one, or use the class cluster_train", s.Name, j.launchFile, j.id.Size)
	case s.Workers >= 0 && j.nproc != onePerTask:
		return st, fmt.Errorf("%s gives the number of workers; remove --nproc-per-node", j.launchFile)
	case s.Workers >= 0:
	case j.nproc == onePerGPU && gpus == 0:
		return st, j.noGPU()
	case j.nproc == onePerGPU || j.nproc == onePerGPUOrOne:
		st.offer.Workers = max(gpus, 1)
	default:
		st.offer.Workers = max(j.nproc, 1)
	}
	if j.bind || j.supervised() || j.check {
		st.offer.Cores = proc.Cores()
	}
	if j.bind && !s.NoGPU {
		st.offer.Near = j.gpus.nearCPUs()
	}
	return st, nil
}

func (j *job) noGPU() error {
	why := "the driver shows none"
	if !gpu.NVML {
		why = "CUDA_VISIBLE_DEVICES is not set, and this rankshim was built without NVML"
	}
	if list, set := j.env.Lookup(j.gpus.visible().Variable); set {
		why = fmt.Sprintf("%s=%q", j.gpus.visible().Variable, list)
	} else if len(j.warnings) > 0 {
		why = j.warnings[len(j.warnings)-1]
	}
	return errors.New("--nproc-per-node=gpu finds no GPU (" + why + "); ask the scheduler for some, or give a number")
}

// sharedFlags are those without which tasks could not be of one job.
func (j *job) sharedFlags(st stage) (flags string) {
	if needs := st.frameworks.Needs(); needs.Endpoints {
		flags = fmt.Sprintf("--framework=%s --servers=%d --heter-workers=%v ", needs.Name, st.Servers, j.heterCounts)
	}
	if j.supervised() {
		flags += "--supervise "
	}
	if j.check {
		flags += "--check "
	}
	return flags
}
