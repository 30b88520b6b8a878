package torchrun

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/rankshim/rankshim/internal/start/flags"
	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/internal/testing/clustertest"
	"github.com/rankshim/rankshim/internal/testing/tier"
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
	type described struct {
		Name      string
		Spellings []string
		Bare      bool
	}
	var real []described
	newer := []described{ // from the source of torchrun 2.16
		{Name: "log-line-prefix-template", Spellings: []string{"--log-line-prefix-template", "--log_line_prefix_template"}},
		{Name: "exit-barrier-timeout", Spellings: []string{"--exit-barrier-timeout", "--exit_barrier_timeout"}},
		{Name: "print-completion", Spellings: []string{"--print-completion", "--print_completion"}},
	}
	if err != nil || json.Unmarshal(out, &real) != nil || len(real)+len(newer) != len(options) {
		t.Fatalf("want %d options, got %v: %s", len(options)-len(newer), err, out)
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
		"log-line-prefix-template": {honoured, "$rank"}, "exit-barrier-timeout": {ignored, "1.5"}, "print-completion": {honoured, "zsh"},
		"duplicate-stdout-filters": {refused, "x"}, "duplicate-stderr-filters": {refused, "x"},
	}
	usual := []string{"--master-port=1", "--tee=0:1"}
	plain, _ := Read(append(usual, "train.py"))
	page, _ := os.ReadFile(clustertest.Path(t, "docs/torchrun.md"))
	for _, o := range append(real, newer...) {
		for _, spelling := range o.Spellings {
			args := []string{spelling, fates[o.Name][1]}
			if o.Bare {
				args = args[:1]
			}
			f, err := Read(slices.Concat(usual, args, []string{"train.py"}))
			got := honoured
			if err != nil && strings.HasPrefix(err.Error(), spelling) && strings.Contains(err.Error(), " is refused: ") {
				got = refused
			} else if err != nil {
				got = err.Error()
			} else if effect(f) == effect(plain) {
				got = ignored
			}
			if got != fates[o.Name][0] {
				t.Errorf("torchrun %q: %s, want %q", args, got, fates[o.Name][0])
			}
			if _, ours := flags.Find(o.Name); !ours && Equivalent(spelling) == "" {
				t.Errorf("rankshim has no answer to %s", spelling)
			}
		}
		if !strings.Contains(string(page), "`--"+o.Name) {
			t.Errorf("docs/torchrun.md lacks --%s", o.Name)
		}
	}
}

func TestScriptGetsItsArgumentsUnchanged(t *testing.T) {
	tier.SeedRapid()
	word := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"--nnodes", "-m", "--", "--tee=3", "-h", "2"}))
	rapid.Check(t, func(t *rapid.T) {
		options := rapid.SliceOf(rapid.SampledFrom([]string{"--nproc 2", "--role=a", "-t3", "-r 0:1", "--standalone", "--rdzv_id x"})).Draw(t, "options")
		script := append([]string{"train.py", "x"}, rapid.SliceOf(word).Draw(t, "arguments")...)
		f, err := Read(append(strings.Fields(strings.Join(options, " ")), script...))
		if err != nil || !slices.Equal(f.Command[2:], script) {
			t.Fatalf("got %q, %v", f.Command, err)
		}
	})
}

// effect describes all that a line brings about.
func effect(l *Launch) string {
	settings := *l.Settings
	settings.StandIn = nil
	text, _ := json.Marshal(settings) //nolint:staticcheck // the functions are in StandIn
	tag, _ := l.show(roster.Process{}, false)
	return fmt.Sprint(string(text), l.Print, l.runID, l.static, l.output, l.role(), tag)
}

func TestPrefixIsAPythonTemplate(t *testing.T) {
	t.Setenv("TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE", "the option wins")
	t.Setenv("PET_LOG_LINE_PREFIX_TEMPLATE", "${hostname}:$rank/${local_rank} $$rank $ranks ${other} $")
	l, err := Read([]string{"--tee=3", "train.py"})
	host, _ := os.Hostname()
	if tag, _ := l.show(roster.Process{Index: 5, LocalRank: 1}, true); err != nil || tag != host+":5/1 $rank $ranks ${other} $" {
		t.Errorf("got %q, %v", tag, err)
	}
}
