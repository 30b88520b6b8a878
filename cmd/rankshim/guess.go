package main

// A place with no meeting: for a dry run, and for ranks that have met already.

import (
	"cmp"
	"os"
	"strconv"

	"github.com/rankshim/rankshim/internal/environ"
	"github.com/rankshim/rankshim/internal/network"
	"github.com/rankshim/rankshim/internal/plan"
	"github.com/rankshim/rankshim/rendezvous"
)

// guess finds this task's place with no meeting. What it cannot know is pending.
func (j *job) guess(st *stage) (*place, []string, error) {
	offer := st.offer
	offer.Warnings = j.warnings
	visible := len(offer.Devices.Entries)
	onNode, _ := strconv.Atoi(os.Getenv("SLURM_GPUS_ON_NODE"))
	private := visible == 1 || j.id.Launcher == "slurm" && onNode > visible
	if index, err := strconv.Atoi(os.Getenv("RANKSHIM_DEVICE_INDEX")); j.id.Launcher == "rankshim" && err == nil && index >= 0 && index < visible {
		offer.Cards = []int{index}
	}
	whole, err := plan.Guess(j.id, offer, private, st.rules)
	if err != nil {
		return nil, nil, err
	}
	p := &place{stage: st, share: whole.Shares[j.id.Rank], group: &rendezvous.Group{
		NodeRank: -1, NodeCount: -1, Addr: environ.Pending,
		MasterAddr: cmp.Or(j.id.MasterAddr, environ.Pending), MasterPort: cmp.Or(j.id.MasterPort, -1),
	}}
	p.share.Run = environ.Pending
	if !offer.FanOut && j.id.LocalSize == 0 {
		p.share.LocalSize = -1
	}
	if !offer.FanOut && j.id.LocalRank < 0 && j.id.Rank > 0 {
		p.share.Processes[0].LocalRank = -1
	}
	if j.id.Rank == 0 || j.id.LocalSize == j.id.Size {
		p.group.NodeRank = 0
	}
	if j.id.LocalSize == j.id.Size {
		p.group.NodeCount = 1
	} else if len(j.id.Nodes) > 0 {
		p.group.NodeCount = len(j.id.Nodes)
	}
	if j.id.Size == 1 && j.id.MasterAddr == "" && j.iface == "" {
		p.group.MasterAddr, p.group.Addr = network.Loopback, network.Loopback
	}
	if st.frameworks.Needs().Endpoints {
		p.endpoints, err = j.guessEndpoints(p, whole)
	}
	if j.id.Launcher == "rankshim" { // the outer one has spoken of the GPUs
		return p, j.warnings, err
	}
	return p, whole.Warnings, err
}
