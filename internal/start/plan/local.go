package plan

// A plan with no rendezvous, for a dry run and for ranks that have a master already.
// Only this node is planned, so the cost does not grow with the job.

import (
	"fmt"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/rendezvous"
)

// maxOnNode bounds what a wrong size in a launcher's variables can make us allocate.
const maxOnNode = 1 << 16

// unseen counts the tasks and nodes that a plan leaves out. Each task is taken
// to start the same processes as those in the plan.
type unseen struct{ tasksBefore, tasksAfter, nodesBefore, nodesAfter int }

// Locally plans one task as if every task and node were like this one, and
// returns the job's warnings too. If private, the node's other tasks see other GPUs.
func Locally(id bootstrap.Identity, own TaskResources, private bool, rules Rules) (roster.TaskPlan, []string, error) {
	if rules.Hosts != nil {
		return locallyWithHosts(id, own, rules)
	}
	localRank := max(id.LocalRank, 0)
	perNode := max(id.LocalSize, localRank+1)
	if perNode*max(own.Workers, 1) > maxOnNode {
		return roster.TaskPlan{}, nil, fmt.Errorf("%d tasks on one node would start over %d processes; check the launcher's local size",
			perNode, maxOnNode)
	}
	// Where the launcher deals ranks out in turn, neighbours stand in for the real ones.
	first := min(max(id.Rank-localRank, 0), id.Size-perNode)
	after := id.Size - first - perNode

	own = own.forRunner(rules.Runner)
	other := own
	other.DeviceIndexes = nil
	if private {
		other.Devices.Names = nil
	}
	tasks := make([]*task, perNode)
	for i := range tasks {
		tasks[i] = &task{TaskResources: other, Member: rendezvous.Member{Node: id.Node}}
	}
	tasks[id.Rank-first].TaskResources = own

	p := &Plan{unseen: unseen{first, after, (first + perNode - 1) / perNode, (after + perNode - 1) / perNode}}
	if err := p.decide(tasks, rules); err != nil {
		return roster.TaskPlan{}, nil, err
	}
	return p.Tasks[id.Rank-first], p.Warnings, nil
}
