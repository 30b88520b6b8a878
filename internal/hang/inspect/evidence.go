// What the GPUs and NCCL say. Neither is asked about a job that moves, except by --status.

package inspect

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/rankshim/rankshim/internal/hang/ras"
	"github.com/rankshim/rankshim/internal/hang/stall"
	"github.com/rankshim/rankshim/internal/sys/gpu"
	"github.com/rankshim/rankshim/internal/sys/network"
)

const nvmlLimit = 3 * time.Second

// Witnesses reads the GPUs of those ranks that have one. They are by name.
func Witnesses(ranks []stall.Summary) map[string]stall.Witness {
	ranks = slices.DeleteFunc(slices.Clone(ranks), func(s stall.Summary) bool { return !s.GPU })
	trainers, entries := make([]Found, len(ranks)), make([]string, len(ranks))
	for i, s := range ranks {
		trainers[i] = Identify(s.PID)
		entries[i] = trainers[i].device()
	}
	devices, _ := gpu.Read(entries, nvmlLimit) // the stacks may be enough
	witnesses, hosts := map[string]stall.Witness{}, network.All()
	for i, d := range devices {
		w := stall.Witness{Hosts: hosts, PID: trainers[i].InnerPID, GPU: entries[i], UUID: d.UUID, Slowed: d.Slowed}
		if d.HasLoad {
			w.Load = &stall.Load{Busy: d.Busy, Traffic: d.Traffic}
		}
		witnesses[ranks[i].Name] = w
	}
	return witnesses
}

// AskNCCL returns its account of the whole job that these ranks belong to, or nil.
func AskNCCL(ranks []stall.Summary, limit time.Duration) (account *stall.Account) {
	if i := slices.IndexFunc(ranks, func(s stall.Summary) bool { return s.GPU }); i >= 0 {
		if trainer := Identify(ranks[i].PID); trainer.Getenv("NCCL_RAS_ENABLE") != "0" {
			account, _ = ras.Ask(trainer.Getenv("NCCL_RAS_ADDR"), limit)
		}
	}
	return account
}

// device returns the entry of CUDA_VISIBLE_DEVICES that a trainer was meant to use.
func (f Found) device() string {
	index, list := cmp.Or(f.Getenv("RANKSHIM_DEVICE_INDEX"), f.Getenv("LOCAL_RANK")), f.Getenv("CUDA_VISIBLE_DEVICES")
	if list == "" {
		return index
	}
	entries := strings.Split(list, ",")
	return strings.TrimSpace(entries[number(index)%uint64(len(entries))])
}
