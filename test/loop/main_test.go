// Package loop tests the built rankshim's start-up, event loop and manager with real
// processes and signals, but with a stand-in for Slurm, and so with no root.
package loop

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

const inside = "RANKSHIM_TEST_LOOP"

// TestMain runs the tests again in namespaces, where the "nodes" can share an address
// that is not loopback's.
func TestMain(m *testing.M) {
	testing.Init()
	_ = flag.Set("test.parallel", "6") // these tests mostly wait
	clustertest.DetectRaces()
	unshare := []string{"--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"}
	if os.Getenv(inside) != "" || exec.Command("unshare", append(unshare, "true")...).Run() != nil {
		os.Exit(m.Run())
	}
	// The shell stays as process 1, to reap orphans.
	cmd := exec.Command("unshare", append(append(unshare, "bash", "-c", `ip link set lo up && ip addr add 10.9.9.1/32 dev lo && "$@"; exit`, "-"), os.Args...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), inside+"=1", "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin"), os.Stdout, os.Stderr
	_ = cmd.Run()
	os.Exit(cmd.ProcessState.ExitCode())
}

// helpers is shell for every script.
const helpers = `exec 2>&1
await() { for file; do until [ -s $file ]; do sleep 0.01; done; done; }
send() { kill -$1 $(<pid.$2); }
statuses() { echo statuses $(cat status.*); }
verdict() { echo verdict $(grep -E '^  "(status|restart|bad_nodes)"' logs/.latest/verdict.json | tr -d '",'); }
events() { echo events $(grep -o '"event":"[a-z]*' logs/.latest/events.jsonl | cut -d'"' -f4); }
on() { local nodes=$1; shift; srun --nodelist="n[$nodes]" rankshim --rendezvous-dir=rdv "$@"; }
allocate() { export SLURM_JOB_NODELIST="n[1-$1]"; }
`

// run returns all that a script prints. It fails the test if the script leaves a process behind.
func run(t *testing.T, script string) string {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves out the tests that wait for real time")
	}
	if os.Getenv(inside) == "" {
		clustertest.Lacks(t, fmt.Errorf("needs to create user namespaces"))
	}
	dir := t.TempDir()
	for _, name := range []string{"srun", "scontrol", "scancel"} {
		if err := os.Symlink(clustertest.Path(t, "test/loop/testdata/srun"), filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	output, err := os.OpenFile(filepath.Join(dir, "output"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = output.Close() }()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute) // only to turn a hang into a failure
	defer cancel()
	cmd := exec.CommandContext(ctx, "bash", "-c", helpers+script)
	cmd.Dir, cmd.Stdout, cmd.SysProcAttr = dir, output, &syscall.SysProcAttr{Setsid: true}
	cmd.Env = []string{
		"PATH=" + dir + ":" + filepath.Dir(clustertest.Rankshim(t)) + ":/usr/bin:/bin", "HOME=" + dir, "TMPDIR=" + dir,
		"SLURM_JOB_ID=7", "RANKSHIM_MASTER_ADDR=10.9.9.1", "CUDA_VISIBLE_DEVICES=", "GORACE=atexit_sleep_ms=0 halt_on_error=1",
	}
	_ = cmd.Run() // scripts print the statuses that matter
	left := func() bool {
		environments, _ := filepath.Glob("/proc/[0-9]*/environ")
		for _, file := range environments {
			if text, _ := os.ReadFile(file); strings.Contains(string(text), "HOME="+dir+"\x00") {
				return true
			}
		}
		return false
	}
	for ctx.Err() == nil && left() {
		time.Sleep(20 * time.Millisecond)
	}
	text, _ := os.ReadFile(output.Name())
	if ctx.Err() != nil || strings.Contains(string(text), "goroutine ") {
		t.Fatalf("%s\nhung, left a process or crashed:\n%s", script, text)
	}
	return string(text)
}

type cases map[string]struct{ script, want string }

// check wants each script's output to match, where . takes line ends too.
func (c cases) check(t *testing.T) {
	t.Parallel()
	for name, test := range c {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if got := run(t, test.script); !regexp.MustCompile("(?s)" + test.want).MatchString(got) {
				t.Errorf("%s\nwant %q, got:\n%s", test.script, test.want, got)
			}
		})
	}
}
