// Package test runs the built rankshim under real launchers, on several hosts.
package test

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

type (
	cluster = clustertest.Cluster
	options = clustertest.Options
	result  = clustertest.Result
)

const login = clustertest.Login

func TestMain(m *testing.M) {
	testing.Init()
	_ = flag.Set("test.parallel", "6") // these tests mostly wait
	clustertest.DetectRaces()          // under scripts/test --all
	os.Exit(m.Run())
}

// newCluster gives a parallel test a cluster of its own.
func newCluster(t *testing.T, o options) *cluster {
	t.Helper()
	t.Parallel()
	return clustertest.New(t, o)
}

// sum is a trainer that binds the master address and adds up the ranks.
func sum(t *testing.T) string { return clustertest.BuildGo(t, "./scripts/examples/sum") }

// batch is a shell function that submits a job, waits, and prints its output.
// sbatch --wait would do, but soon looks only every half minute.
const batch = `batch() {
	local out job; out=$(mktemp -p .); job=$(sbatch --parsable --open-mode=append -o "$out" "$@") || return
	while [[ $(squeue -h -j "$job") ]]; do sleep 0.1; done; cat "$out"
}
`

func lines(text string) []string {
	return slices.Sorted(slices.Values(strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })))
}

// messages returns the first lines of what rankshim said.
func messages(r result) []string {
	return regexp.MustCompile(`rankshim: .*`).FindAllString(r.Stdout+r.Stderr, -1)
}

// sumLines is what sum prints, given each rank's host, with the port left out.
func sumLines(master string, hosts ...string) (want []string) {
	var nodes []string
	count := func(list []string, host string) (n int) {
		for _, other := range list {
			if other == host {
				n++
			}
		}
		return n
	}
	for _, host := range hosts {
		if !slices.Contains(nodes, host) {
			nodes = append(nodes, host)
		}
	}
	for rank, host := range hosts {
		want = append(want, fmt.Sprintf("rank=%d/%d local=%d/%d node=%d/%d host=%s master=%s sum=%d", rank, len(hosts),
			count(hosts[:rank], host), count(hosts, host), slices.Index(nodes, host), len(nodes), host, master, len(hosts)*(len(hosts)-1)/2))
	}
	return want
}

func wantLines(t *testing.T, r result, want []string) {
	t.Helper()
	got := regexp.MustCompile(`rank=\d+/[^\r\n]*`).FindAllString(regexp.MustCompile(`:\d+ sum`).ReplaceAllString(r.Stdout, " sum"), -1)
	slices.Sort(got)
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), got); diff != "" || r.Status != 0 {
		t.Errorf("-want +got:\n%s\n%s", diff, r)
	}
}

// wantSum checks a silent, successful run of sum.
func wantSum(t *testing.T, r result, master string, hosts ...string) {
	t.Helper()
	wantLines(t, r, sumLines(master, hosts...))
	if said := messages(r); len(said) > 0 {
		t.Errorf("want silence, got %q", said)
	}
}

// wantMessages checks the status, and that rankshim said just these things, in order.
func wantMessages(t *testing.T, r result, status int, patterns ...string) {
	t.Helper()
	matches := func(said, pattern string) bool { return regexp.MustCompile(pattern).MatchString(said) }
	if r.Status != status || !slices.EqualFunc(messages(r), patterns, matches) {
		t.Errorf("want status %d and messages like %q, got %s", status, patterns, r)
	}
}

func wantOnce(t *testing.T, r result, status int, pattern string) {
	t.Helper()
	wantMessages(t, r, status, pattern)
}

// wantRefusal also checks that no trainer printed "started".
func wantRefusal(t *testing.T, r result, status int, pattern string) {
	t.Helper()
	if status < 128 && regexp.MustCompile(`mpi(run|exec)`).MatchString(r.Script) { // at the first exit, it ends the ranks that have yet to arrive
		r.Stderr = strings.ReplaceAll(r.Stderr, "rankshim: got SIGTERM before the trainer had started\n", "")
	}
	wantOnce(t, r, status, pattern)
	if strings.Contains(r.Stdout, "started") {
		t.Errorf("a trainer started: %s", r)
	}
}

func wantMatch(t *testing.T, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("want a match for %q in:\n%s", pattern, text)
	}
}

// wantNothingLeft waits, because slurmstepd and mpirun's daemons leave late.
func wantNothingLeft(t *testing.T, c *cluster, hosts ...string) {
	t.Helper()
	for _, host := range hosts {
		clustertest.Await(t, host+" to have no process left", func() bool { return len(c.Processes(host)) == 0 })
	}
}

// must runs a script that has to succeed.
func must(t testing.TB, c *cluster, host, script string) string {
	t.Helper()
	r := c.Run(t, host, script)
	if r.Status != 0 {
		t.Fatalf("%s: %s", script, r)
	}
	return r.Stdout
}
