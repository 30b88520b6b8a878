package main

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

// Some of this state belongs to a thread, and a mistake loses it only in some runs.
func TestExecIsLikeEnv(t *testing.T) {
	odd, report := clustertest.BuildC(t, "testdata/fidelity/odd.c"), clustertest.BuildC(t, "testdata/fidelity/report.c")
	state := func(wrapper string) string {
		cmd := exec.Command(odd, wrapper, report)
		cmd.Env = []string{"CUDA_VISIBLE_DEVICES="}
		out, err := cmd.Output()
		fields := strings.SplitN(string(out), "\n", 3)
		if err != nil || fields[0] != fields[1] {
			t.Fatalf("%s: the pid changed, or %v: %s", wrapper, err, out)
		}
		return strings.Replace(fields[2], "fd 48 flags 2\n", "", 1) // the port's claim
	}
	want := state("/usr/bin/env")
	signals := regexp.MustCompile(`Sig.*\n`) // which a build without cgo cannot see
	for range 20 {
		if diff := cmp.Diff(want, state(clustertest.Rankshim(t))); diff != "" {
			t.Fatalf("-env +rankshim:\n%s", diff)
		}
		if diff := cmp.Diff(signals.ReplaceAllString(want, ""), signals.ReplaceAllString(state(clustertest.StaticRankshim(t)), "")); diff != "" {
			t.Fatalf("-env +static rankshim:\n%s", diff)
		}
	}
}
