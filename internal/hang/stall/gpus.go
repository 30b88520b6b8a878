// Whose load a GPU shows. NCCL says which GPU a rank uses; without NCCL, the one that it was given stands in.

package stall

import "slices"

// A use is what the GPUs show of a rank.
type use int

const (
	unknownUse use = iota
	gpuWaits
	gpuDoesNotWait // it computes, or is idle while the host does
)

// gpusOf returns those that a rank uses, as far as is known.
func gpusOf(w Witness, st *standing) []GPU {
	used := slices.DeleteFunc(slices.Clone(w.GPUs), func(g GPU) bool { return !slices.Contains(st.gpus, g.Index) })
	if len(used) == 0 {
		return []GPU{w.Given}
	}
	return used
}

// uses believes a GPU's load only of a rank that has the GPU to itself.
func (e Evidence) uses(ranks []Summary, l ledger) map[string]use {
	gpus, users := map[string][]GPU{}, map[[2]string]int{}
	for _, s := range ranks {
		gpus[s.Key()] = gpusOf(e.Ranks[s.Key()], l.standings[s.Key()])
		for _, g := range gpus[s.Key()] {
			users[[2]string{s.Node, g.UUID}]++
		}
	}
	uses := map[string]use{}
	for _, s := range ranks {
		own, all := gpus[s.Key()], e.Ranks[s.Key()].GPUs
		unclear := func(g GPU) bool { return g.Load == nil || users[[2]string{s.Node, g.UUID}] > 1 }
		switch {
		case slices.ContainsFunc(own, unclear):
			// Whichever GPU is the rank's, that GPU does not wait if none on the node does.
			if len(all) > 0 && !slices.ContainsFunc(all, func(g GPU) bool { return g.Load == nil || g.waits() }) {
				uses[s.Key()] = gpuDoesNotWait
			}
		case waitingGPUs(own) == len(own):
			uses[s.Key()] = gpuWaits
		default:
			uses[s.Key()] = gpuDoesNotWait
		}
	}
	return uses
}

// supposeWaiting gives each rank that spins one of its node's waiting GPUs, if there are enough for all.
func (j *judge) supposeWaiting(ranks []Summary, e Evidence) {
	spinners, onNode := filter(ranks, j.spins), map[string]int{}
	for _, s := range spinners {
		onNode[s.Node]++
	}
	for _, s := range spinners {
		if waitingGPUs(e.Ranks[s.Key()].GPUs) >= onNode[s.Node] {
			j.uses[s.Key()] = gpuWaits
		}
	}
}

func waitingGPUs(gpus []GPU) (n int) {
	for _, g := range gpus {
		if g.waits() {
			n++
		}
	}
	return n
}
