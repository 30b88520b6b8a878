package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

func TestGeneratedFromTheRealHelp(t *testing.T) {
	out, err := exec.Command(clustertest.Rankshim(t), "--help", "--verbose").Output()
	if err != nil {
		t.Fatal(err)
	}
	help := string(out)
	all := flags(help)
	if want := strings.Count(help, "\n  --"); len(all) != want {
		t.Fatalf("found %d of %d flags", len(all), want)
	}
	for _, f := range all {
		if !strings.Contains(man(help), `\fB`+strings.ReplaceAll(f.name, "-", `\-`)+`\fR`) || !strings.Contains(zsh(help), f.name) {
			t.Errorf("%s is missing", f.name)
		}
	}
	for typed, want := range map[string]string{
		"--npr":                 "--nproc-per-node",
		"--heter-d":             "--heter-devices",
		"--framework ten":       "tensorflow",
		"--launcher = slu":      "slurm",
		"--timeout 5 --tag":     "--tag-output",
		"--strict -- compge":    "compgen",
		"--strict python --tag": "",
	} {
		script := bash(help) + "COMP_WORDS=(rankshim " + typed + `); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _rankshim; echo "${COMPREPLY[*]}"`
		if got, err := exec.Command("bash", "-c", script).CombinedOutput(); strings.TrimSpace(string(got)) != want || err != nil {
			t.Errorf("%s: want %q, got %q, %v", typed, want, got, err)
		}
	}
}
