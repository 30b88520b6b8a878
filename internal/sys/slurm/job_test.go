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
