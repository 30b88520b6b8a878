package main

// This task's GPUs. The driver is asked at most once, and only when needed.

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/gpu"
	"github.com/rankshim/rankshim/internal/hostlist"
)

// driverPatience allows for eight cold GPUs, at up to 3 s each.
const driverPatience = 30 * time.Second

type gpus struct {
	job     *job
	asked   bool
	cards   []gpu.Card
	devices *bootstrap.Devices
}

func (g *gpus) fromDriver() []gpu.Card {
	if !g.asked {
		var err error
		// Half the timeout at most, so that the rank still arrives to tell of it.
		if g.cards, err = gpu.List(min(driverPatience, g.job.timeout/2)); err != nil {
			g.job.warnings = append(g.job.warnings, "no GPUs are known on "+g.job.id.Node+": "+err.Error())
		}
		g.asked = true
	}
	return g.cards
}

func (g *gpus) visible() bootstrap.Devices {
	if g.devices == nil {
		d := bootstrap.Visible(g.job.self, func() (uuids []string) {
			if _, listed := g.job.env.Lookup("CUDA_VISIBLE_DEVICES"); listed && g.job.id.LocalSize == 1 {
				return nil // it would only tell whether other tasks share the GPU
			}
			for _, card := range g.fromDriver() {
				uuids = append(uuids, card.UUID)
			}
			return uuids
		})
		g.devices = &d
	}
	return *g.devices
}

// nearCPUs gives the CPUs near each visible GPU, as ranges.
func (g *gpus) nearCPUs() []string {
	d := g.visible()
	if len(d.Entries) == 0 || d.Variable != "CUDA_VISIBLE_DEVICES" {
		return nil
	}
	cards, near := g.fromDriver(), make([]string, len(d.Entries))
	for i, entry := range d.Entries {
		n, err := strconv.Atoi(entry)
		if err != nil {
			n = slices.IndexFunc(cards, func(c gpu.Card) bool { return strings.HasPrefix(c.UUID, entry) })
		}
		if n >= 0 && n < len(cards) {
			near[i] = hostlist.Ranges(cards[n].CPUs)
		}
	}
	return near
}
