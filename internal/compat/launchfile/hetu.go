// Hetu's file has the variables of every role under shared:, and what to start
// on this host under launch:. With no launch: it describes workers only.
// ps-lite never times out, so a count or address that cannot work is refused.

package launchfile

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/sys/words"
)

func readHetu(top field) ([]Runner, error) {
	shared, launch := top.get("shared"), top.get("launch")
	if !shared.is(yaml.MappingNode) {
		return nil, shared.errorf("is missing or not a map; list the DMLC_ variables under it")
	}
	runner := Runner{Framework: "dmlc", Workers: -1}
	var err error
	if runner.JobWorkers, err = shared.get("DMLC_NUM_WORKER").number(-1, 1); err != nil {
		return nil, err
	}
	if runner.JobServers, err = shared.get("DMLC_NUM_SERVER").number(-1, 0); err != nil {
		return nil, err
	}
	for _, entry := range shared.entries() {
		value, err := sharedValue(entry)
		if err == nil {
			err = runner.export(entry, entry.name, value)
		}
		if err != nil {
			return nil, err
		}
	}
	if launch.node != nil {
		err = runner.readLaunch(launch)
	} else {
		err = checkWorkersOnly(top)
	}
	if err != nil {
		return nil, err
	}
	return []Runner{runner}, nil
}

// sharedValue spells a value as Hetu's launcher does, with Python's str.
func sharedValue(f field) (string, error) {
	value := config.Text(f.node)
	switch f.name {
	case "DMLC_ROLE":
		return "", f.errorf("differs between processes, and rankshim sets it; remove it from shared")
	case "DMLC_PS_ROOT_URI", "DMLC_NODE_HOST":
		if strings.EqualFold(value, "localhost") {
			return "127.0.0.1", nil
		}
		if address, err := netip.ParseAddr(value); err != nil || !address.Is4() {
			return "", f.errorf("is %.80q, on which ps-lite would abort; give an IPv4 address", value)
		}
	case "DMLC_PS_ROOT_PORT", "DMLC_NUM_WORKER", "DMLC_NUM_SERVER":
		least := 1
		if f.name == "DMLC_NUM_SERVER" {
			least = 0
		}
		if !f.given() {
			return "", f.errorf("has no value; give a number or remove it")
		}
		n, err := f.number(0, least)
		return strconv.Itoa(n), err
	}
	switch {
	case !f.given():
		return "None", nil
	case !f.is(yaml.ScalarNode):
		return "", f.errorf("is a list or a map; give it a single value")
	case f.node.Tag == "!!bool":
		return strings.ToUpper(value[:1]) + value[1:], nil
	}
	return value, nil
}

func (r *Runner) readLaunch(launch field) (err error) {
	known := []string{"worker", "server", "scheduler", "graph_server"}
	for _, entry := range launch.entries() {
		if !slices.Contains(known, entry.name) {
			return entry.errorf("is not a role; %s", suggest(entry.name, known))
		}
	}
	if r.Workers, err = hostCount(launch.get("worker"), "DMLC_NUM_WORKER", r.JobWorkers); err != nil {
		return err
	}
	if r.HostServers, err = hostCount(launch.get("server"), "DMLC_NUM_SERVER", r.JobServers); err != nil {
		return err
	}
	if scheduler := launch.get("scheduler"); scheduler.given() {
		// Hetu takes a quoted "false" for true; here it means what it says.
		value, ok := words.Bool(config.Text(scheduler.node))
		if !ok {
			return scheduler.errorf("is %.80q, but a job has one scheduler; give true or false", config.Text(scheduler.node))
		}
		r.Scheduler = value
	}
	graph := launch.get("graph_server")
	if n, err := graph.number(0, 0); err != nil {
		return err
	} else if n > 0 {
		r.Warnings = append(r.Warnings, graph.sprintf("is ignored; start GraphMix's servers yourself and put its variables in shared"))
	}
	if r.Workers == 0 && r.HostServers == 0 && !r.Scheduler {
		return launch.errorf("starts nothing; give worker, server or scheduler under it")
	}
	return nil
}

func hostCount(f field, totalName string, total int) (int, error) {
	n, err := f.number(0, 0)
	if total >= 0 && n > total {
		return 0, f.errorf("is %d on this host, but %s is %d for the whole job; make them agree", n, totalName, total)
	}
	return n, err
}

// checkWorkersOnly refuses a file that lacks launch: but means to start more
// than workers, which would wait for ever for the rest.
func checkWorkersOnly(top field) error {
	for _, section := range top.entries() {
		if section.get("DMLC_ROLE").given() {
			return section.errorf("describes one process, a form that rankshim does not read; " +
				"add a launch section, or use --framework=dmlc --servers=N --nproc-per-node=N")
		}
		if words.Nearest(section.name, []string{"launch"}) != "" {
			return section.errorf(`is not a section; did you mean "launch"?`)
		}
	}
	return nil
}
