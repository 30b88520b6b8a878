package bootstrap

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// tree writes files below a new directory, and returns that.
func tree(t *testing.T, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for name, text := range files {
		path := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestFindStarter(t *testing.T) {
	const v2 = "0::/system.slice/slurmstepd.scope/job_41/step_"
	const lone = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0 SLURM_STEP_NODELIST=n1"
	for _, tc := range []struct {
		name, ancestors, parentEnv, cgroup string
		terminal                           bool
		want                               string
	}{
		{name: "a login", ancestors: "bash,sshd", cgroup: "0::/user.slice"},
		{name: "a step", ancestors: "slurmstepd: [41.0]", want: "srun"},
		{name: "below a script", ancestors: "bash,slurmstepd: [41.12]", parentEnv: step, want: "srun"},
		{name: "a step known to have one task", ancestors: "bash,slurmstepd: [41.0]", parentEnv: lone},
		{name: "a batch script", ancestors: "bash,slurmstepd: [41.batch]"},
		{name: "a container's shell", ancestors: "bash,starter,slurmstepd: [41.0]", terminal: true},
		{name: "an adopted login", ancestors: "bash,sshd-session", cgroup: v2 + "extern/user/task_special"},
		{name: "mpirun over ssh", ancestors: "starter,prted,sshd", want: "mpirun"},
		{name: "Flux", ancestors: "flux-shell,flux-broker-0", want: "Flux"},
		{name: "Flux's own script", ancestors: "sh,flux-broker-0,slurmstepd: [41.0]"},
		{name: "a pid namespace", cgroup: v2 + "0/user/task_1", want: "srun"},
		{name: "its first task", cgroup: v2 + "0/user/task_0", want: "srun"},
		{name: "cgroup v1", cgroup: "7:pids:/\n4:freezer:/slurm/uid_1000/job_41/step_3\n", want: "srun"},
		{name: "a pid namespace in an adopted login", cgroup: v2 + "extern/user/task_special"},
	} {
		files := map[string]string{"self/cgroup": tc.cgroup, "1/environ": strings.ReplaceAll(tc.parentEnv, " ", "\x00")}
		for i, title := range strings.FieldsFunc(tc.ancestors, func(r rune) bool { return r == ',' }) {
			name, _, _ := strings.Cut(title, ":")
			files[fmt.Sprint(i+1, "/stat")], files[fmt.Sprint(i+1, "/cmdline")] = fmt.Sprintf("%d (%s) S %d 1", i+1, name, i+2), title
		}
		if got := findStarter(tree(t, files), 1, tc.terminal); got != tc.want {
			t.Errorf("%s: want %q, got %q", tc.name, tc.want, got)
		}
	}
}
