package plan

import (
	"errors"
	"fmt"
)

// Inner describes a command that is itself a launcher, such as torchrun.
type Inner struct {
	Name     string
	Trainer  string `json:",omitempty"` // the command without it
	Refusal  string `json:",omitempty"` // why it would not form one job of the nodes
	MayShare bool   `json:",omitempty"` // its script seems to run it in only one task of a node
}

func (p *Plan) judgeLaunchers() error {
	for _, n := range p.nodes {
		workers := n.workers()
		for _, w := range workers {
			switch inner := w.task.Inner; {
			case inner.Name != "" && !inner.MayShare && len(workers) > 1:
				return fmt.Errorf("%s starts its own workers, but would be started %d times on %s; "+
					"start it once on each node, with srun --ntasks-per-node=1 "+
					"and no --nproc-per-node of rankshim's, or write rankshim -- %s. For a separate job in each task, add --launcher=none",
					inner.Name, len(workers), n.name, inner.Trainer)
			case inner.Refusal != "":
				return errors.New(inner.Refusal)
			}
		}
	}
	return nil
}
