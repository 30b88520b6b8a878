package launchfile

import (
	"testing"

	"github.com/rankshim/rankshim/internal/start/plan"
)

func TestNodes(t *testing.T) {
	for name, c := range map[string]struct {
		content, vars string
		want          Runner
	}{
		"servers": {"nodes:\n- {host: a, workers: 2}\n- {host: b, servers: 1, chief: true}", "DMLC_PS_VAN_TYPE=p3",
			Runner{Framework: "dmlc", Hosts: []plan.Host{{Name: "a", Workers: 2}, {Name: "b", Servers: 1, Scheduler: true}}}},
		"no servers": {"nodes:\n- {host: a, workers: 2, servers: 0, chief: true}", "", Runner{Hosts: []plan.Host{{Name: "a", Workers: 2}}}},
		"key twice": {"nodes:\n- {host: a, workers: 2, workers: 3, chief: true}", "", Runner{Hosts: []plan.Host{{Name: "a", Workers: 3}},
			Warnings: []string{"job.yml:2: workers already has another value, on line 2; the last one wins, so remove the other"}}},
	} {
		t.Run(name, func(t *testing.T) {
			runners, err := read(t, c.content, nil)
			if err != nil || len(runners) != 1 || variables(runners[0]) != c.vars {
				t.Fatal(runners, err)
			}
			c.want.JobWorkers, c.want.JobServers = -1, -1
			checkStage(t, runners[0], c.want, c.vars)
		})
	}
}

func TestNodesRefusals(t *testing.T) {
	const chief = "nodes:\n- {host: a, workers: 1, chief: true}\n"
	for name, c := range map[string]struct{ content, want string }{
		"a number":    {"nodes: 2", "is not a list"},
		"names alone": {"nodes: [a, b]", "host is missing"},
		"no chief":    {"nodes: [{host: a, workers: 1}]", "has 0 chiefs"},
		"two chiefs":  {chief + "- {host: b, workers: 1, chief: yes}", "has 2 chiefs"},
		"odd chief":   {chief + "- {host: b, chief: b}", "true or false"},
		"no workers":  {"nodes: [{host: a, servers: 1, chief: true}]", "has no workers"},
		"idle host":   {chief + "- {host: b}", `:3: host "b" starts nothing`},
		"host twice":  {chief + "- {host: a, workers: 1}", "listed twice"},
		"mistyped":    {chief + "- {host: b, worker: 1}", `did you mean "workers"?`},
		"too many":    {chief + "- {host: b, workers: 5000}", "at most 4096"},
		"both forms":  {chief + "shared: {A: 1}", "keep one form"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := read(t, c.content, nil)
			wantError(t, err, c.want)
		})
	}
}
