package framework

import (
	"strings"
	"testing"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/start/environ"
	"github.com/rankshim/rankshim/internal/start/roster"
)

type vars = map[string]string

const unset = "<unset>"

// A testCase is a process of testJob, and some of the variables that it must get.
type testCase struct {
	name      string
	role      roster.Role // a worker, if empty
	index     int
	inherited string // NAME=value, separated by spaces
	fromFile  string // the same, from a launch file
	change    func(*Facts)
	want      vars
	warning   string
	refusal   string
}

// testJob has two workers and some servers, which alternate between two nodes.
// Ports count from 100 for workers, 200 for servers, 300 for later stages.
func testJob(servers int, stages ...int) Facts {
	f := Facts{
		Plan: roster.TaskPlan{WorldSize: 2, LocalSize: 1, Servers: servers}, RunID: "run", NodeCount: 2,
		MasterAddr: "node1", MasterPort: 20000, Launcher: traitsOf("slurm"), HeterCounts: stages,
	}
	add := func(role roster.Role, count, port int) {
		for i := range count {
			f.Endpoints = append(f.Endpoints, roster.Endpoint{Role: role, Index: i, Addr: []string{"10.0.0.1", "10.0.0.2"}[i%2], Port: port + i})
		}
	}
	add(roster.Worker, 2, 100)
	add(roster.Server, servers, 200)
	add(roster.Heter, f.paddleProcesses()-2-servers, 300)
	return f
}

func (c testCase) prepare(f Facts) (*environ.Env, *Facts) {
	f.Role, f.Index, f.NodeRank = c.role, c.index, c.index%2
	if c.role == "" {
		f.Role = roster.Worker
	}
	for entry := range strings.FieldsSeq(c.fromFile) {
		name, _, _ := strings.Cut(entry, "=")
		f.LaunchFileVars = append(f.LaunchFileVars, name)
	}
	if c.change != nil {
		c.change(&f)
	}
	return environ.New(strings.Fields(c.fromFile + " " + c.inherited)), &f
}

func runCases(t *testing.T, job Facts, asked string, cases []testCase) {
	t.Helper()
	set, err := Choose(strings.Fields(asked))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			env, f := c.prepare(job)
			var warning, refusal string
			f.Warn = func(text string) { warning += text }
			if f.Role == roster.Worker {
				Defaults(env, f)
			}
			if err := set.Apply(env, f); err != nil {
				refusal = err.Error()
			}
			wantText(t, "warning", warning, c.warning)
			wantText(t, "refusal", refusal, c.refusal)
			for name, want := range c.want {
				got, set := env.Lookup(name)
				if !set {
					got = unset
				}
				if got != want {
					t.Errorf("%s is %q, want %q", name, got, want)
				}
			}
		})
	}
}

func wantText(t *testing.T, what, got, part string) {
	t.Helper()
	if !strings.Contains(got, part) || part == "" && got != "" {
		t.Errorf("the %s is %q, want %q", what, got, part)
	}
}

func overIPv6(f *Facts) {
	f.MasterAddr = "fd00::1"
	f.Endpoints = []roster.Endpoint{{Role: roster.Worker, Addr: "fd00::1", Port: 100}}
}

func TestChoose(t *testing.T) {
	set, err := Choose([]string{"dmlc", "jax", "dmlc"})
	if needs := set.Needs(); err != nil || needs.Name != "jax,dmlc" || !needs.Endpoints || !needs.Scheduler || needs.Heter {
		t.Errorf("got %+v, %v", needs, err)
	}
	for _, name := range []string{"", "torch"} {
		if _, err := Choose([]string{name}); err == nil || !strings.Contains(err.Error(), "choose from pytorch, ") {
			t.Errorf("%q gave %v", name, err)
		}
	}
}

func TestOnlySomeFrameworksGatherEndpoints(t *testing.T) {
	for _, name := range Names() {
		set, _ := Choose([]string{name})
		if got, want := set.Needs().Endpoints, name == "tensorflow" || name == "paddle" || name == "dmlc"; got != want {
			t.Errorf("%s: Endpoints is %t", name, got)
		}
	}
}

func traitsOf(launcher string) bootstrap.Traits {
	return bootstrap.Identity{Launcher: launcher}.Traits()
}
