package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
	"github.com/rankshim/rankshim/internal/testing/tier"
)

// Random valid lines go through the built binary to a started worker.
func TestValidLinesStartTheirWorkers(t *testing.T) {
	tier.SeedRapid()
	dir := t.TempDir()
	for name, text := range map[string]string{"python": "#!/bin/sh\nprintf 'started %s\\n' \"$(printf '<%s>' \"$@\")\"\n", "c.yaml": "a: {b: 1}\nK: 1\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	for name, c := range map[string]struct {
		options []string // a space is that or =
		command func(options []string) (typed, seen []string)
	}{
		"rankshim": {
			[]string{"--supervise", "--quiet", "--strict", "--expand", "--tag-output", "--bind-cpus", "--virtual_local_rank", "--timeout 60", "--grace 1s",
				"--max-restarts 1", "--log-dir logs", "--K=2", "--env a=b", "--before true", "--hang-timeout 1m", "--framework tensorflow", "--launcher none",
				"--nnodes 1", "--node-rank 0", "--master-addr 127.0.0.1", "--config=c.yaml|--a.b=2|--resolved-dir=out", "--config=c.yaml|--set +c=1|--env C={RANKSHIM_RESOLVED_CONFIG}", "--lock K"},
			func([]string) (typed, seen []string) { return []string{"python"}, nil },
		},
		"torchrun": {
			[]string{"--standalone", "-m", "--nnodes 1", "--nnodes 1:1", "--node_rank 0", "--max_restarts 1", "--role a", "-t3", "--tee 0:1", "-r 0:2", "--log_dir logs",
				"--rdzv_backend c10d", "--rdzv-id x", "--rdzv_endpoint localhost:0", "--master_addr localhost", "--monitor 1", "--start-method fork",
				"--exit-barrier-timeout 9", "--log-line-prefix-template $rank", "--virtual-local-rank", "--shutdown-timeout 1"},
			func(options []string) (typed, seen []string) {
				if slices.Contains(options, "-m") {
					return nil, []string{"-u", "-m"}
				}
				return nil, []string{"-u"}
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			link := filepath.Join(dir, name)
			if err := os.Symlink(clustertest.Rankshim(t), link); err != nil {
				t.Fatal(err)
			}
			rapid.Check(t, func(t *rapid.T) {
				options, workers := rapid.SliceOfN(rapid.SampledFrom(c.options), 0, 5).Draw(t, "options"), rapid.IntRange(0, 3).Draw(t, "workers")
				if workers > 0 {
					options = append(options, fmt.Sprint("--nproc_per_node ", workers))
				}
				var args []string
				for _, option := range options {
					if strings.HasPrefix(option, "--") && rapid.Bool().Draw(t, "joined") {
						option = strings.Replace(option, " ", "=", 1)
					}
					args = append(args, strings.FieldsFunc(option, func(r rune) bool { return r == ' ' || r == '|' })...)
				}
				if rapid.Bool().Draw(t, "dashes") {
					args = append(args, "--")
				}
				typed, seen := c.command(options)
				own := append([]string{"train.py"}, rapid.SliceOfN(rapid.SampledFrom([]string{"--lr=1", "-m", "a b", "", "--help", "--nnodes"}), 0, 3).Draw(t, "arguments")...)
				cmd := exec.Command(link, slices.Concat(args, typed, own)...)
				cmd.Dir, cmd.Env = dir, []string{"PATH=" + dir + ":/usr/bin:/bin", "TMPDIR=" + dir, "CUDA_VISIBLE_DEVICES=0,1,2"}
				out, err := cmd.CombinedOutput()
				if want := "started <" + strings.Join(append(seen, own...), "><") + ">\n"; err != nil || strings.Count(string(out), want) != max(workers, 1) {
					t.Fatalf("%q: %v\n%s", cmd.Args, err, out)
				}
			})
		})
	}
}

// These lines pass the rendezvous, and fail only when a task builds or starts its processes.
func TestLinesThatCannotStartAreTold(t *testing.T) {
	tier.SeedRapid()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "vanishes"), []byte("#!/bin/sh\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	causes := []string{
		"--master-addr=::1|--framework=dmlc|--servers=1|true",
		"--before=sh -c 'cp vanishes spare; rm vanishes'|./vanishes",
	}
	options := []string{"--supervise", "--max-restarts=1", "--log-dir=logs", "--hang-timeout=1m", "--save-signal=TERM", "--tag-output", "--health-check=true"}
	rapid.Check(t, func(rt *rapid.T) {
		args := append(rapid.SliceOfN(rapid.SampledFrom(options), 0, 3).Draw(rt, "options"), fmt.Sprint("--nproc-per-node=", rapid.IntRange(1, 3).Draw(rt, "workers")))
		cmd := exec.Command(clustertest.Rankshim(t), append(args, strings.Split(rapid.SampledFrom(causes).Draw(rt, "cause"), "|")...)...)
		cmd.Dir, cmd.Env = dir, []string{"PATH=/usr/bin:/bin", "TMPDIR=" + dir, "CUDA_VISIBLE_DEVICES="}
		out, _ := cmd.CombinedOutput()
		_ = os.Rename(filepath.Join(dir, "spare"), filepath.Join(dir, "vanishes"))
		status := cmd.ProcessState.ExitCode()
		if status != 125 && status != 127 || !strings.Contains(string(out), "rankshim: ") || strings.Contains(string(out), "goroutine") {
			rt.Fatalf("%q: status %d\n%s", cmd.Args, status, out)
		}
	})
}
