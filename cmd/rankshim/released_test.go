package main

// What a release has promised: flags, variables, JSON keys and exported Go names.
// testdata/released.txt has a line for each. Lines are added at a release, with
// -release, and are never changed or removed.

import (
	"encoding/json"
	goflag "flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

var release = goflag.Bool("release", false, "add today's interface to testdata/released.txt")

func TestReleasedInterfaceHolds(t *testing.T) {
	const file = "testdata/released.txt"
	today := slices.Concat(flagsAndTwins(t), variables(t), jsonKeys(t), goNames(t))
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	released := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	for _, line := range released {
		if !slices.Contains(today, line) {
			t.Errorf("released, but gone or changed: %s", line)
		}
	}
	if *release {
		all := slices.Compact(slices.Sorted(slices.Values(append(released, today...))))
		if err := os.WriteFile(file, []byte(strings.Join(all, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// shell runs a script in an empty directory and environment, and returns its output.
func shell(t *testing.T, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-c", script)
	cmd.Dir = t.TempDir()
	cmd.Env = []string{"PATH=" + filepath.Dir(clustertest.Rankshim(t)) + ":/usr/bin:/bin", "CUDA_VISIBLE_DEVICES=0,1", "TMPDIR=" + cmd.Dir}
	out, _ := cmd.CombinedOutput()
	return string(out)
}

func flagsAndTwins(t *testing.T) (lines []string) {
	help := shell(t, "rankshim --help --verbose")
	plain := shell(t, "rankshim --dry-run true")
	for _, m := range regexp.MustCompile(`(?m)^  --([a-z-]+) (\S?)`).FindAllStringSubmatch(help, -1) {
		lines = append(lines, fmt.Sprintf("flag --%s, with a value: %t", m[1], m[2] != ""))
		// A twin is read if a bad value is refused or changes the outcome.
		name := "RANKSHIM_" + strings.ToUpper(strings.ReplaceAll(m[1], "-", "_"))
		got := shell(t, name+"=/dev/null/? rankshim true; "+name+"=/dev/null/? rankshim --dry-run true")
		if m[1] == "rendezvous-dir" {
			got = shell(t, name+"=/dev/null/? RANK=0 WORLD_SIZE=2 rankshim true 2>&1 | grep 'cannot use' || rankshim --dry-run true")
		}
		if got != plain {
			lines = append(lines, "twin "+name)
		}
	}
	for _, heading := range []string{"Launchers", "Frameworks"} {
		for _, name := range strings.Fields(regexp.MustCompile(heading + `:\n(.*)`).FindStringSubmatch(help)[1]) {
			lines = append(lines, "one of the "+heading+": "+name)
		}
	}
	if shell(t, "RANKSHIM_OVERRIDES=--A=1 rankshim printenv A") == "1\n" {
		lines = append(lines, "reads RANKSHIM_OVERRIDES")
	}
	if strings.Contains(shell(t, "RANKSHIM_SECRET=s rankshim --verbose true"), "secret: true") {
		lines = append(lines, "reads RANKSHIM_SECRET")
	}
	return lines
}

// variables lists what a trainer gets, with the values that are the same on every run.
func variables(t *testing.T) (lines []string) {
	varying := regexp.MustCompile(`(?m)^(\w*(PORT|ENDPOINT|ADDRESS|MASTER\b|_ID\b|CONFIG|PARENT|SUPERVISOR|HOSTNAME|NODE_NAME|THREADS|_FILE\b)\w*)=.*`)
	for _, flags := range []string{
		"", "--config=c.yaml", "--virtual-local-rank", "--interface=lo", "--nproc-per-node=2 --max-restarts=3",
		"--framework=jax", "--framework=tensorflow", "--framework=paddle", "--framework=dmlc --servers=1",
		"--framework=paddle --servers=1 --heter-workers=1 --heter-devices=gpu",
	} {
		out := shell(t, `echo 'LR: 1' >c.yaml; rankshim --quiet --grace=0 `+flags+` sh -c '[ "$RANK" != 0 ] || env -u PATH -u PWD -u TMPDIR -u _ -u SHLVL -u OLDPWD'`)
		for line := range strings.Lines(varying.ReplaceAllString(out, "$1")) {
			lines = append(lines, fmt.Sprintf("variable [%s] %s", flags, strings.TrimSpace(line)))
		}
	}
	return lines
}

func jsonKeys(t *testing.T) (lines []string) {
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, inner := range value {
				walk(path+"."+key, inner)
			}
		case []any:
			for _, inner := range value {
				walk(path+"[]", inner)
			}
		default:
			lines = append(lines, fmt.Sprintf("json %s %T", path, value))
		}
	}
	for _, c := range []struct{ name, script string }{
		{"dry-run", `echo '{mode: a, workspace: ., runner: [{name: a, class: train}], phase: [{name: p}]}' >rec.yaml
			TORCHELASTIC_USE_AGENT_STORE=1 rankshim --dry-run --json --quiet --bind-cpus --launch-file=rec.yaml absent`},
		{"check", "rankshim --check --json --quiet"},
		{"verdict", `rankshim --quiet --log-dir=. --nproc-per-node=3 --show-ranks=0 sh -c 'case $RANK in
			0) exec sleep 100 ;;
			1) echo "Connection closed by peer" >&2; touch closed; exit 1 ;;
			2) until [ -e closed ]; do sleep 0.05; done; sleep 0.3; echo out; echo err >&2; kill -SEGV $$ ;;
			esac' >/dev/null 2>&1; cat */verdict.json`},
		{"verdict", `rankshim --log-dir=. sh -c 'kill $PPID; sleep 100' 2>/dev/null; cat */verdict.json`},
	} {
		var value any
		out := shell(t, c.script)
		if err := json.Unmarshal([]byte(out), &value); err != nil {
			t.Fatalf("%s: %v in %s", c.script, err, out)
		}
		walk(c.name, value)
	}
	return lines
}

func goNames(t *testing.T) (lines []string) {
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		file, err := exec.Command("go", "list", "-export", "-f={{.Export}}", path).Output()
		if err != nil {
			return nil, err
		}
		return os.Open(strings.TrimSpace(string(file)))
	})
	for _, name := range []string{"bootstrap", "rendezvous"} {
		pkg, err := compiled.Import("github.com/rankshim/rankshim/" + name)
		if err != nil {
			t.Fatal(err)
		}
		add := func(owner string, o types.Object) {
			if o.Exported() {
				lines = append(lines, fmt.Sprintf("go %s.%s %s", owner, o.Name(), types.TypeString(o.Type(), (*types.Package).Name)))
			}
		}
		for _, top := range pkg.Scope().Names() {
			o := pkg.Scope().Lookup(top)
			add(name, o)
			fields, isStruct := o.Type().Underlying().(*types.Struct)
			if !isStruct || !o.Exported() {
				continue
			}
			for field := range fields.Fields() {
				add(name+"."+top, field)
			}
			for method := range types.NewMethodSet(types.NewPointer(o.Type())).Methods() {
				add(name+"."+top, method.Obj())
			}
			if types.Comparable(o.Type()) {
				lines = append(lines, "go "+name+"."+top+" is comparable")
			}
		}
	}
	return lines
}
