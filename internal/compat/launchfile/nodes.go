// heturun's file lists hosts under nodes:, each with its servers and workers. The
// chief starts the scheduler. With no servers there is none, and no DMLC_ variable.

package launchfile

import (
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/start/plan"
)

func readNodes(top field) Runner {
	nodes := top.get("nodes")
	if !nodes.is(yaml.SequenceNode) {
		nodes.reject("is not a list; give each host as - {host: NAME, servers: N, workers: N, chief: true}")
	}
	for _, other := range []field{top.get("shared"), top.get("launch")} {
		if other.given() {
			other.reject("does not go with nodes:; keep one form, and set variables with --env")
		}
	}
	runner := Runner{JobWorkers: -1, JobServers: -1}
	var workers, servers, chiefs int
	for _, item := range nodes.items() {
		host := readHost(item)
		if slices.ContainsFunc(runner.Hosts, func(h plan.Host) bool { return h.Name == host.Name }) {
			item.get("host").reject("%.80q is listed twice; give it one entry", host.Name)
		}
		if host.Scheduler {
			chiefs++
		}
		runner.Hosts, workers, servers = append(runner.Hosts, host), workers+host.Workers, servers+host.Servers
	}
	switch {
	case workers == 0:
		nodes.reject("has no workers; give a host some")
	case chiefs != 1:
		nodes.reject("has %d chiefs; give one host chief: true", chiefs)
	}
	for i, host := range runner.Hosts {
		runner.Hosts[i].Scheduler = host.Scheduler && servers > 0
		if host.Workers+host.Servers == 0 && !runner.Hosts[i].Scheduler {
			nodes.items()[i].get("host").reject("%.80q starts nothing; give it workers or servers, or remove it", host.Name)
		}
	}
	if servers > 0 {
		runner.Framework = "dmlc"
		runner.Vars = []config.Var{{Name: "DMLC_PS_VAN_TYPE", Value: "p3", Source: top.file.path}} // as heturun sets it
	}
	return runner
}

func readHost(item field) plan.Host {
	item.onlyKeys("a key of a host", "host", "servers", "workers", "chief")
	return plan.Host{
		Name:      item.get("host").text(""),
		Workers:   processCount(item.get("workers")),
		Servers:   processCount(item.get("servers")),
		Scheduler: item.get("chief").isChosen(),
	}
}

func processCount(f field) int {
	n := f.number(0, 0)
	if n > plan.MaxProcesses {
		f.reject("is %d; a host starts at most %d", n, plan.MaxProcesses)
	}
	return n
}
