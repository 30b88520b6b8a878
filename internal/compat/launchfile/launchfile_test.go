package launchfile

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// read reads content as job.yml.
func read(t *testing.T, content string, visible []string) ([]Runner, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile("job.yml", []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return Read("job.yml", visible)
}

// checkStage compares all but the variables, of which it checks those named.
func checkStage(t *testing.T, got, want Runner, vars string) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(Runner{}, "Vars")); diff != "" {
		t.Error(diff)
	}
	for _, v := range strings.Fields(vars) {
		if all := variables(got); !strings.Contains(" "+all+" ", " "+v+" ") {
			t.Errorf("no %s in %s", v, all)
		}
	}
}

func variables(s Runner) string {
	var all []string
	for _, v := range s.Vars {
		all = append(all, v.Name+"="+v.Value)
	}
	return strings.Join(all, " ")
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.HasPrefix(err.Error(), "job.yml:") || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want the file's name and %q", err, want)
	}
}

func TestOtherFormsAreRefusedWithFlags(t *testing.T) {
	for name, c := range map[string]struct{ content, want string }{
		"section by process": {"shared: &s {A: 1}\nw0: {<<: *s, DMLC_ROLE: worker}\n", "--framework=dmlc --servers=N"},
		"PaddleRec 2":        {"runner: {use_gpu: false}\n", "--framework=paddle --servers=N"},
		"a trainer's config": {"LR: 1\n", "--config"},
		"broken":             {"shared:\n  A: [\n", "job.yml:2:"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := read(t, c.content, nil)
			wantError(t, err, c.want)
		})
	}
}
