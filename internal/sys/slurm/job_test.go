package slurm

import (
	"os"
	"path/filepath"
	"testing"
)

func TestRequeueOutsideAJobRunsNoCommand(t *testing.T) {
	dir := t.TempDir()
	script := "#!/bin/sh\necho 'JobId=7 UserId=a JobState=RUNNING Restarts=0'\n: >\"$0.ran\"\n"
	if err := os.WriteFile(filepath.Join(dir, "scontrol"), []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
	t.Setenv("SLURM_JOB_ID", "")
	t.Setenv("SLURM_ARRAY_TASK_ID", "")
	if done, text := Own().Requeue(false); done {
		t.Errorf("got %q, want no requeue", text)
	}
	if _, err := os.Stat(filepath.Join(dir, "scontrol.ran")); err == nil {
		t.Error("scontrol was run")
	}
}

// A requeue makes Slurm send TERM to all of the job, which may find scontrol still running.
func TestRequeueThatEndsScontrol(t *testing.T) {
	for _, tc := range []struct {
		name, show, requeue string
		done                bool
	}{
		{"ours", "", `: >"$0.done"; kill $$`, true},
		{"the trainer's", `[ -e "$0.done" ] || { : >"$0.done"; kill $$; }`, "exit 1", false},
		{"a cancellation", "", "kill $$", false},
	} {
		dir := t.TempDir()
		script := "#!/bin/sh\nif [ $1 = requeue ]; then " + tc.requeue + "; fi\n" + tc.show +
			"\nn=0; [ -e \"$0.done\" ] && n=1; echo \"JobId=7 UserId=a JobState=RUNNING Restarts=$n\"\n"
		if err := os.WriteFile(filepath.Join(dir, "scontrol"), []byte(script), 0o755); err != nil {
			t.Fatal(err)
		}
		t.Setenv("PATH", dir)
		if done, text := (Job{ID: "7"}).Requeue(false); done != tc.done {
			t.Errorf("%s: got %t, %q", tc.name, done, text)
		}
	}
}
