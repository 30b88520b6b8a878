package plan

// A launch file that lists hosts, with a task for each. A task takes the entry
// with its node's name; the other tasks take the other entries, in order.

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/rendezvous"
)

// Host is what a launch file has one host start.
type Host struct {
	Name             string
	Workers, Servers int
	Scheduler        bool
}

// MatchHosts returns each task's index in hosts, given as many tasks' nodes.
func MatchHosts(hosts []Host, nodes []string) []int {
	short := func(name string) string { first, _, _ := strings.Cut(name, "."); return first }
	chosen, taken := slices.Repeat([]int{-1}, len(nodes)), make([]bool, len(hosts))
	for _, fits := range []func(host, node string) bool{
		strings.EqualFold,
		func(host, node string) bool {
			return strings.EqualFold(short(host), node) || strings.EqualFold(host, short(node))
		},
		func(string, string) bool { return true },
	} {
		for task, node := range nodes {
			for i := 0; i < len(hosts) && chosen[task] < 0; i++ {
				if !taken[i] && fits(hosts[i].Name, node) {
					chosen[task], taken[i] = i, true
				}
			}
		}
	}
	return chosen
}

// LikelyNodes is each task's node, as far as one task can tell.
func LikelyNodes(id bootstrap.Identity) []string {
	nodes := slices.Clone(id.Nodes)
	if len(nodes) != id.Size {
		nodes = make([]string, id.Size)
		for task := range nodes {
			nodes[task] = fmt.Sprintf("task %d's node", task)
		}
	}
	nodes[id.Rank] = id.Node
	return nodes
}

func assignHosts(tasks []*task, hosts []Host) {
	nodes := make([]string, len(tasks))
	for i, t := range tasks {
		nodes[i] = t.Node
	}
	for i, chosen := range MatchHosts(hosts, nodes) {
		tasks[i].Workers, tasks[i].Servers, tasks[i].Scheduler = hosts[chosen].Workers, hosts[chosen].Servers, hosts[chosen].Scheduler
	}
}

// locallyWithHosts is Locally for tasks that are known to differ.
func locallyWithHosts(id bootstrap.Identity, own TaskResources, rules Rules) (roster.TaskPlan, []string, error) {
	var tasks []*task
	for i, node := range LikelyNodes(id) {
		tasks = append(tasks, &task{TaskResources: own, Member: rendezvous.Member{Node: node, NodeRank: i}})
	}
	p := new(Plan)
	if err := p.decide(tasks, rules); err != nil {
		return roster.TaskPlan{}, nil, err
	}
	return p.Tasks[id.Rank], p.Warnings, nil
}
