// Hetu's file has the variables of every role under shared:, and what to start
// on this host under launch:. With no launch: it describes workers only.
// ps-lite never times out, so a count or address that cannot work is refused.

package launchfile

import (
	"net/netip"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/sys/words"
)

func readHetu(top field) Runner {
	shared, launch := top.get("shared"), top.get("launch")
	if !shared.is(yaml.MappingNode) {
		shared.reject("is missing or not a map; list the DMLC_ variables under it")
	}
	runner := Runner{Framework: "dmlc", Workers: -1}
	runner.JobWorkers = shared.get("DMLC_NUM_WORKER").number(-1, 1)
	runner.JobServers = shared.get("DMLC_NUM_SERVER").number(-1, 0)
	for _, entry := range shared.entries() {
		export(&runner, entry, entry.name, sharedValue(entry))
	}
	if launch.node != nil {
		readLaunch(&runner, launch)
	} else {
		checkWorkersOnly(top)
	}
	return runner
}

// sharedValue spells a value as Hetu's launcher does, with Python's str.
func sharedValue(f field) string {
	value := config.Text(f.node)
	switch f.name {
	case "DMLC_ROLE":
		f.reject("differs between processes, and rankshim sets it; remove it from shared")
	case "DMLC_PS_ROOT_URI", "DMLC_NODE_HOST":
		if strings.EqualFold(value, "localhost") {
			return "127.0.0.1"
		}
		if address, err := netip.ParseAddr(value); err != nil || !address.Is4() {
			f.reject("is %.80q, on which ps-lite would abort; give an IPv4 address", value)
		}
	case "DMLC_PS_ROOT_PORT", "DMLC_NUM_WORKER", "DMLC_NUM_SERVER":
		least := 1
		if f.name == "DMLC_NUM_SERVER" {
			least = 0
		}
		if !f.given() {
			f.reject("has no value; give a number or remove it")
		}
		return strconv.Itoa(f.number(0, least))
	}
	switch {
	case !f.given():
		return "None"
	case !f.is(yaml.ScalarNode):
		f.reject("is a list or a map; give it a single value")
	case f.node.Tag == "!!bool":
		return strings.ToUpper(value[:1]) + value[1:]
	}
	return value
}

func readLaunch(r *Runner, launch field) {
	launch.onlyKeys("a role", "worker", "server", "scheduler", "graph_server")
	r.Workers = hostCount(launch.get("worker"), "DMLC_NUM_WORKER", r.JobWorkers)
	r.HostServers = hostCount(launch.get("server"), "DMLC_NUM_SERVER", r.JobServers)
	r.Scheduler = launch.get("scheduler").isChosen()
	if graph := launch.get("graph_server"); graph.number(0, 0) > 0 {
		r.Warnings = append(r.Warnings, graph.sprintf("is ignored; start GraphMix's servers yourself and put its variables in shared"))
	}
	if r.Workers == 0 && r.HostServers == 0 && !r.Scheduler {
		launch.reject("starts nothing; give worker, server or scheduler under it")
	}
}

func hostCount(f field, totalName string, total int) int {
	n := f.number(0, 0)
	if total >= 0 && n > total {
		f.reject("is %d on this host, but %s is %d for the whole job; make them agree", n, totalName, total)
	}
	return n
}

// checkWorkersOnly refuses a file that lacks launch: but means to start more
// than workers, which would wait for ever for the rest.
func checkWorkersOnly(top field) {
	for _, section := range top.entries() {
		if section.get("DMLC_ROLE").given() {
			section.reject("describes one process, a form that rankshim does not read; " +
				"add a launch section, or use --framework=dmlc --servers=N --nproc-per-node=N")
		}
		if words.Nearest(section.name, []string{"launch"}) != "" {
			section.reject(`is not a section; did you mean "launch"?`)
		}
	}
}
