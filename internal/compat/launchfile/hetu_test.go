package launchfile

import (
	"strings"
	"testing"
)

const shared = `shared : &shared
  DMLC_PS_ROOT_URI : localhost
  DMLC_PS_ROOT_PORT : 13100
  DMLC_NUM_WORKER : 4
  DMLC_NUM_SERVER : "2"
  SWITCH : true
  NOTHING :
`

func TestHetu(t *testing.T) {
	for name, c := range map[string]struct {
		launch string
		want   Runner
	}{
		"whole job":      {"launch :\n  worker : 4\n  server : 2\n  scheduler : true\n", Runner{Workers: 4, HostServers: 2, Scheduler: true}},
		"servers only":   {"launch: {worker: 0, server: 1}", Runner{HostServers: 1}},
		"scheduler only": {"launch: {scheduler: 1}", Runner{Scheduler: true}},
		"quoted false":   {`launch: {worker: 1, scheduler: "false"}`, Runner{Workers: 1}},
		"no launch":      {"", Runner{Workers: -1}},
		"graph servers": {"launch: {worker: 1, graph_server: 1}", Runner{Workers: 1, Warnings: []string{
			"job.yml:8: graph_server is ignored; start GraphMix's servers yourself and put its variables in shared"}}},
	} {
		t.Run(name, func(t *testing.T) {
			runners, err := read(t, "\ufeff"+strings.ReplaceAll(shared+c.launch, "\n", "\r\n"), nil)
			if err != nil || len(runners) != 1 {
				t.Fatal(runners, err)
			}
			c.want.Framework, c.want.JobWorkers, c.want.JobServers = "dmlc", 4, 2
			checkStage(t, runners[0], c.want,
				"DMLC_PS_ROOT_URI=127.0.0.1 DMLC_PS_ROOT_PORT=13100 DMLC_NUM_WORKER=4 DMLC_NUM_SERVER=2 SWITCH=True NOTHING=None")
		})
	}
}

func TestHetuWithoutJobCounts(t *testing.T) {
	runners, err := read(t, "shared: {A: b}\nlaunch: {worker: 3}", nil)
	if err != nil {
		t.Fatal(err)
	}
	checkStage(t, runners[0], Runner{Framework: "dmlc", Workers: 3, JobWorkers: -1, JobServers: -1}, "A=b")
}

func TestHetuRefusals(t *testing.T) {
	for name, c := range map[string]struct{ content, want string }{
		"too many workers": {shared + "launch:\n  worker: 5", ":9: worker is 5 on this host, but DMLC_NUM_WORKER is 4"},
		"too many servers": {shared + "launch: {server: 3}", "DMLC_NUM_SERVER is 2"},
		"negative count":   {shared + "launch: {worker: -1}", "from 0 to"},
		"two schedulers":   {shared + "launch: {scheduler: 2}", "one scheduler"},
		"mistyped role":    {shared + "launch: {workers: 1}", `did you mean "worker"?`},
		"mistyped section": {shared + "lanuch: {worker: 1}", `did you mean "launch"?`},
		"nothing to start": {shared + "launch:\n", "starts nothing"},
		"no shared":        {"launch: {worker: 1}", "shared is missing"},
		"host name":        {"shared: {DMLC_PS_ROOT_URI: node1}", "give an IPv4 address"},
		"IPv6":             {"shared: {DMLC_PS_ROOT_URI: '::1'}", "give an IPv4 address"},
		"port":             {"shared: {DMLC_PS_ROOT_PORT: 70000}", "from 1 to 65535"},
		"empty port":       {"shared: {DMLC_PS_ROOT_PORT: }", "has no value"},
		"no workers":       {"shared: {DMLC_NUM_WORKER: 0}", "from 1 to"},
		"role":             {"shared: {DMLC_ROLE: worker}", "remove it"},
		"list":             {"shared: {A: [1]}", "single value"},
		"NUL":              {`shared: {A: "\0"}`, "A cannot be exported"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := read(t, c.content, nil)
			wantError(t, err, c.want)
		})
	}
}
