package main

import (
	"encoding/json"
	goflag "flag"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

const listTorchrunOptions = `
import json
from torch.distributed.run import get_args_parser
print(json.dumps([{"Name": a.dest.replace("_", "-"), "Spellings": a.option_strings, "Bare": a.nargs == 0}
                  for a in get_args_parser()._actions if a.option_strings]))
`

// Each of the real torchrun's options must have a fate here, and must meet it.
func TestEveryOptionOfTorchrun(t *testing.T) {
	clustertest.Need(t, clustertest.Torch)
	out, err := exec.Command(clustertest.Tool(clustertest.Torch, "bin/python"), "-c", listTorchrunOptions).Output()
	var real []struct {
		Name      string
		Spellings []string
		Bare      bool
	}
	if err != nil || json.Unmarshal(out, &real) != nil || len(real) != len(torchrunOptions) {
		t.Fatalf("want %d options, got %v: %s", len(torchrunOptions), err, out)
	}
	const honoured, ignored, refused = "honoured", "ignored", "refused"
	fates := map[string][2]string{
		"help": {honoured}, "standalone": {honoured}, "module": {honoured}, "no-python": {honoured}, "virtual-local-rank": {honoured},
		"run-path": {ignored}, // the script runs under Python in any case
		"nnodes":   {honoured, "2:2"}, "nproc-per-node": {honoured, "2"}, "node-rank": {honoured, "0"}, "max-restarts": {honoured, "1"},
		"master-addr": {honoured, "b"}, "master-port": {honoured, "2"}, "rdzv-backend": {honoured, "c10d"}, "rdzv-endpoint": {honoured, "b:2"},
		"rdzv-id": {honoured, "x"}, "rdzv-conf": {honoured, "join_timeout=5,read_timeout=1"}, "role": {honoured, "x"},
		"log-dir": {honoured, "x"}, "redirects": {honoured, "0:1"}, "tee": {honoured, "3"}, "local-ranks-filter": {honoured, "0,1"},
		"numa-binding": {honoured, "node"}, "shutdown-timeout": {honoured, "5"},
		"monitor-interval": {ignored, "1"}, "start-method": {ignored, "fork"}, "local-addr": {ignored, "a"},
		"signals-to-handle": {ignored, "SIGTERM,SIGUSR1"}, "event-log-handler": {refused, "console"}, "logs-specs": {refused, "mine"},
		"duplicate-stdout-filters": {refused, "x"}, "duplicate-stderr-filters": {refused, "x"},
	}
	plain, _ := readTorchrun([]string{"--master-port=1", "train.py"})
	for _, o := range real {
		for _, spelling := range o.Spellings {
			args := []string{spelling, fates[o.Name][1]}
			if o.Bare {
				args = args[:1]
			}
			f, err := readTorchrun(slices.Concat([]string{"--master-port=1"}, args, []string{"train.py"}))
			got := honoured
			if err != nil && strings.HasPrefix(err.Error(), spelling) && strings.Contains(err.Error(), " is refused: ") {
				got = refused
			} else if err != nil {
				got = err.Error()
			} else if cmp.Equal(f.settings(), plain.settings()) && !f.Help.value {
				got = ignored
			}
			if got != fates[o.Name][0] {
				t.Errorf("torchrun %q: %s, want %q", args, got, fates[o.Name][0])
			}
			_, err = readFlags(append(args, "true"))
			if err != nil && strings.Contains(err.Error(), "unknown flag") {
				t.Errorf("rankshim %q: %v", args, err)
			}
		}
		if page := readAll(t, "docs/torchrun.md")["docs/torchrun.md"]; !strings.Contains(page, "`--"+o.Name) {
			t.Errorf("docs/torchrun.md lacks --%s", o.Name)
		}
	}
}

func TestScriptGetsItsArgumentsUnchanged(t *testing.T) {
	if goflag.Lookup("rapid.seed").Value.String() == "0" { // the same cases on every run
		_, _ = goflag.Set("rapid.seed", "1"), goflag.Set("rapid.nofailfile", "true")
	}
	word := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"--nnodes", "-m", "--", "--tee=3", "-h", "2"}))
	rapid.Check(t, func(t *rapid.T) {
		options := rapid.SliceOf(rapid.SampledFrom([]string{"--nproc 2", "--role=a", "-t3", "-r 0:1", "--standalone", "--rdzv_id x"})).Draw(t, "options")
		script := append([]string{"train.py", "x"}, rapid.SliceOf(word).Draw(t, "arguments")...)
		f, err := readTorchrun(append(strings.Fields(strings.Join(options, " ")), script...))
		if err != nil || !slices.Equal(f.command[2:], script) {
			t.Fatalf("got %q, %v", f.command, err)
		}
	})
}
