// What the GPUs and NCCL say. NVML is not asked about a job that moves, except by --status, and NCCL never is.

package inspect

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/rankshim/rankshim/internal/hang/ras"
	"github.com/rankshim/rankshim/internal/hang/stall"
	"github.com/rankshim/rankshim/internal/sys/gpu"
	"github.com/rankshim/rankshim/internal/sys/network"
)

const nvmlLimit = 3 * time.Second

func withGPU(workers []stall.Summary) []stall.Summary {
	return slices.DeleteFunc(stall.Expand(workers), func(s stall.Summary) bool { return !s.GPU })
}

// Witnesses has an entry for each rank that has a GPU, by its Key.
func Witnesses(workers []stall.Summary) map[string]stall.Witness {
	ranks := withGPU(workers)
	if len(ranks) == 0 {
		return nil
	}
	devices, _ := gpu.ReadAll(nvmlLimit) // the stacks may be enough
	var gpus []stall.GPU
	for _, d := range devices {
		gpus = append(gpus, asEvidence(d))
	}
	witnesses, hosts := map[string]stall.Witness{}, network.All()
	for _, s := range ranks {
		trainer := Identify(s.PID)
		given := gpu.Find(devices, trainer.device(s.Child != ""))
		witnesses[s.Key()] = stall.Witness{Hosts: hosts, PID: trainer.InnerPID, Given: asEvidence(given), GPUs: gpus}
	}
	return witnesses
}

func asEvidence(d gpu.Device) stall.GPU {
	g := stall.GPU{Index: d.Index, UUID: d.UUID, Slowed: d.Slowed}
	if d.HasLoad {
		g.Load = &stall.Load{Busy: d.Busy, Traffic: d.Traffic}
	}
	return g
}

// device returns the entry of CUDA_VISIBLE_DEVICES that a trainer was meant to use.
// Below a worker, our own variable is the worker's, and the launcher's is the rank's.
func (f Found) device(below bool) string {
	index, list := f.Getenv("LOCAL_RANK"), f.Getenv("CUDA_VISIBLE_DEVICES")
	if !below {
		index = cmp.Or(f.Getenv("RANKSHIM_DEVICE_INDEX"), index)
	}
	if list == "" {
		return index
	}
	entries := strings.Split(list, ",")
	return strings.TrimSpace(entries[number(index)%uint64(len(entries))])
}

func dialNCCL(workers []stall.Summary) (*ras.Service, error) {
	ranks := withGPU(workers)
	if len(ranks) == 0 {
		return nil, errors.New("no rank has a GPU")
	}
	trainer := Identify(ranks[0].PID)
	if trainer.Getenv("NCCL_RAS_ENABLE") == "0" {
		return nil, errors.New("RAS is off")
	}
	return ras.Dial(trainer.Getenv("NCCL_RAS_ADDR"))
}

// NCCLIsSafeToAsk does no harm itself.
func NCCLIsSafeToAsk(workers []stall.Summary) bool {
	service, err := dialNCCL(workers)
	if err != nil {
		return false
	}
	defer service.Close()
	return service.Safe
}

// AskNCCL returns NCCL's account of the whole job that these workers belong to, if NCCL gives one.
// A version that asking could crash is asked only if the job is about to be ended anyway.
func AskNCCL(workers []stall.Summary, limit time.Duration, aboutToEnd bool) (e stall.Evidence) {
	service, err := dialNCCL(workers)
	if err != nil {
		return e
	}
	defer service.Close()
	if service.Safe || aboutToEnd {
		e.NCCL, _ = service.Ask(limit) // the stacks may be enough
	} else {
		e.OldNCCL = true
	}
	return e
}
