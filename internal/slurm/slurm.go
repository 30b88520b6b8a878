// Package slurm runs Slurm's own commands.
package slurm

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// limit allows for a busy controller.
const limit = 20 * time.Second

// Run returns a command's output. Its error is the first line of its complaint.
func Run(argv ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	// Users' defaults for these commands would change what they select.
	cmd.Env = without(os.Environ(), "SQUEUE_", "SCANCEL_", "SCONTROL_")
	cmd.WaitDelay = time.Second
	var complaint strings.Builder
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		first, _, _ := strings.Cut(strings.TrimSpace(complaint.String()), "\n")
		return "", errors.New(cmp.Or(first, argv[0]+": "+err.Error()))
	}
	return string(out), nil
}

// OutsideJob drops the variables by which srun would take after the caller's own job.
func OutsideJob(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(v string) bool {
		ours := strings.HasPrefix(v, "SLURM_") || strings.HasPrefix(v, "SRUN_")
		return ours && !strings.HasPrefix(v, "SLURM_CONF") && !strings.HasPrefix(v, "SLURM_JWT=")
	})
}

func without(env []string, prefixes ...string) []string {
	return slices.DeleteFunc(env, func(v string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(v, prefix) })
	})
}
