package plan

// A plan with no meeting, for a dry run and for ranks that have met already.

import (
	"encoding/json"
	"strconv"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/rendezvous"
)

// Guess plans as if every task and node were like this one. If private, the
// other tasks of a node see other GPUs.
func Guess(id bootstrap.Identity, offer Offer, private bool, rules Rules) (*Plan, error) {
	localRank := max(id.LocalRank, 0)
	perNode := max(id.LocalSize, localRank+1)
	// Where the launcher deals ranks out in turn, neighbours stand in for the real ones.
	first := min(max(id.Rank-localRank, 0), id.Size-perNode)

	own, _ := json.Marshal(offer)
	if private {
		offer.Devices.Names = nil
	}
	offer.Cards = nil
	other, _ := json.Marshal(offer)
	// No GPUs or CPUs, so that nothing is said of nodes that were never seen.
	elsewhere, _ := json.Marshal(Offer{Workers: offer.Workers, Servers: offer.Servers, Scheduler: offer.Scheduler, Flags: offer.Flags})

	roll := rendezvous.Roll{Members: make([]rendezvous.Member, id.Size)}
	node := -1
	for rank := range roll.Members {
		if rank == 0 || (rank-first)%perNode == 0 {
			node++
		}
		roll.Members[rank] = rendezvous.Member{Node: "node" + strconv.Itoa(node), NodeRank: node, Note: elsewhere}
		if rank >= first && rank < first+perNode {
			roll.Members[rank].Node, roll.Members[rank].Note = id.Node, other
		}
	}
	roll.Members[id.Rank].Note = own
	return Decide(roll, rules)
}
