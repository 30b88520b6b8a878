// Package slurm runs Slurm's own commands, apart from the srun that starts a job's step.
package slurm

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rankshim/rankshim/internal/sys/hostlist"
	"github.com/rankshim/rankshim/internal/sys/waiting"
)

const (
	limit      = 20 * time.Second // allows for a busy controller
	probeLimit = 10 * time.Second
)

// errTerminated means that Slurm's TERM to every process of the step found the command too.
var errTerminated = errors.New("the command got SIGTERM")

// Run returns a command's output. Its error is the first line of its complaint.
func Run(argv ...string) (string, error) { return RunContext(context.Background(), argv...) }

// RunContext is Run, but ends the command with ctx.
func RunContext(ctx context.Context, argv ...string) (string, error) { return runIn(ctx, "", argv...) }

// runIn has a deadline even for finding the command, which may be on a file server.
func runIn(ctx context.Context, dir string, argv ...string) (string, error) {
	return waiting.Within(limit+2*time.Second, func() (string, error) { return run(ctx, dir, argv) })
}

func run(ctx context.Context, dir string, argv []string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	// Users' defaults for these commands would change what they select.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return startsWith(v, "SQUEUE_", "SCANCEL_", "SCONTROL_") })
	cmd.Dir, cmd.WaitDelay = dir, time.Second
	var complaint strings.Builder
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil && ctx.Err() == nil && cmd.ProcessState != nil &&
		cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGTERM {
		return "", errTerminated
	}
	if err != nil {
		first, _, _ := strings.Cut(strings.TrimSpace(complaint.String()), "\n")
		return "", errors.New(cmp.Or(first, argv[0]+": "+err.Error()))
	}
	return string(out), nil
}

// Overlap returns a command for a small step beside a job's own, with a task on each node.
func Overlap(ctx context.Context, job string, nodes []string, args ...string) *exec.Cmd {
	count := strconv.Itoa(len(nodes))
	minutes := 1
	if end, ok := ctx.Deadline(); ok {
		minutes += int(time.Until(end).Minutes())
	}
	cmd := exec.CommandContext(ctx, "srun", append([]string{
		"--overlap", "--jobid=" + job, "--nodelist=" + hostlist.Fold(nodes), "--nodes=" + count, "--ntasks=" + count, "--ntasks-per-node=1",
		"--mpi=none", "--kill-on-bad-exit=0", "--wait=0", "--time=" + strconv.Itoa(minutes), "--input=none", "--chdir=/",
		"--job-name=rankshim-look",
	}, args...)...)
	// By these variables srun would take after the caller's own job.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return startsWith(v, "SLURM_", "SRUN_") && !startsWith(v, "SLURM_CONF", "SLURM_JWT=")
	})
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM} // the step is of no use without us
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 200*time.Millisecond
	return cmd
}

func startsWith(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}
