// heturun's file lists hosts under nodes:, each with its servers and workers. The
// chief starts the scheduler. With no servers there is none, and no DMLC_ variable.

package launchfile

import (
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/start/plan"
	"github.com/rankshim/rankshim/internal/sys/words"
)

func readNodes(top field) ([]Runner, error) {
	nodes := top.get("nodes")
	if !nodes.is(yaml.SequenceNode) {
		return nil, nodes.errorf("is not a list; give each host as - {host: NAME, servers: N, workers: N, chief: true}")
	}
	for _, other := range []field{top.get("shared"), top.get("launch")} {
		if other.given() {
			return nil, other.errorf("does not go with nodes:; keep one form, and set variables with --env")
		}
	}
	runner := Runner{JobWorkers: -1, JobServers: -1}
	var workers, servers, chiefs int
	for _, item := range nodes.items() {
		host, err := readHost(item)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(runner.Hosts, func(h plan.Host) bool { return h.Name == host.Name }) {
			return nil, item.get("host").errorf("%.80q is listed twice; give it one entry", host.Name)
		}
		if host.Scheduler {
			chiefs++
		}
		runner.Hosts, workers, servers = append(runner.Hosts, host), workers+host.Workers, servers+host.Servers
	}
	switch {
	case workers == 0:
		return nil, nodes.errorf("has no workers; give a host some")
	case chiefs != 1:
		return nil, nodes.errorf("has %d chiefs; give one host chief: true", chiefs)
	}
	for i, host := range runner.Hosts {
		runner.Hosts[i].Scheduler = host.Scheduler && servers > 0
		if host.Workers+host.Servers == 0 && !runner.Hosts[i].Scheduler {
			return nil, nodes.items()[i].get("host").errorf("%.80q starts nothing; give it workers or servers, or remove it", host.Name)
		}
	}
	if servers > 0 {
		runner.Framework = "dmlc"
		runner.Vars = []config.Var{{Name: "DMLC_PS_VAN_TYPE", Value: "p3", Source: top.file}} // as heturun sets it
	}
	return []Runner{runner}, nil
}

func readHost(item field) (host plan.Host, err error) {
	known := []string{"host", "servers", "workers", "chief"}
	for _, entry := range item.entries() {
		if !slices.Contains(known, entry.name) {
			return host, entry.errorf("is not a key of a host; %s", suggest(entry.name, known))
		}
	}
	if host.Name, err = item.get("host").text(""); err != nil {
		return host, err
	}
	if host.Workers, err = processCount(item.get("workers")); err != nil {
		return host, err
	}
	if host.Servers, err = processCount(item.get("servers")); err != nil {
		return host, err
	}
	if chief := item.get("chief"); chief.given() {
		var ok bool
		if host.Scheduler, ok = words.Bool(config.Text(chief.node)); !ok {
			return host, chief.errorf("is %.80q; give true or false", config.Text(chief.node))
		}
	}
	return host, nil
}

func processCount(f field) (int, error) {
	n, err := f.number(0, 0)
	if n > plan.MaxProcesses {
		return 0, f.errorf("is %d; a host starts at most %d", n, plan.MaxProcesses)
	}
	return n, err
}
