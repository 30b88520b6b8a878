package config

import (
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

// python runs a script, which fails by raising, with PyYAML's loader as load.
func python(t *testing.T, script string, args ...string) {
	t.Helper()
	clustertest.Need(t, clustertest.Readers)
	path := clustertest.Tool(clustertest.Readers, "bin/python")
	const prelude = `
import datetime, json, sys, yaml
def load(path): return yaml.safe_load(open(path, encoding="utf-8"))
def same(got, want): assert repr(got) == repr(want), f"got {got!r}, want {want!r}"
`
	if out, err := exec.Command(path, append([]string{"-c", prelude + script}, args...)...).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

func written(t *testing.T, req Request) *Result {
	t.Helper()
	t.Setenv("TMPDIR", t.TempDir())
	result, err := resolve(t, req).Deliver(Delivery{Part: Write})
	must(t, err)
	return result
}

func TestPyYAMLReadsOverridesAsMeant(t *testing.T) {
	const values = `["no", "007", "1e-4", "1:30", "2024-01-31", "~", "", "=", "<<", "1_000", "a: b #c", "é😀\u0085\u2028\x7f\n ",
		1e-4, 1e5, 1.0, -0.5, 18446744073709551617, True, None, {"on": [], "z": {}}]`
	for _, file := range []string{"a.yaml", "a.json"} {
		save(t, file, `{"Z": [], "F": 0.5, "S": "x", "E": 0.0001}`)
		result := written(t, Request{File: file, Edits: keys("Z="+values, "F=2", "S=off")})
		python(t, `
want = {"Z": `+values+`, "F": 2.0, "S": "off", "E": 0.0001}
same(load(sys.argv[1]), want)
same(json.loads(sys.argv[2]), want["Z"])
if sys.argv[1].endswith("json"): same(json.load(open(sys.argv[1], encoding="utf-8")), want)
`, result.Path, result.lookup("Z").Value)
	}
}

// The JSON in a variable has the values that PyYAML reads, apart from the numbers that it takes for strings.
func TestPyYAMLAgreesOnPlainScalars(t *testing.T) {
	scalars := strings.Fields(`yes No ON off y n ~ Null nUll 007 0o7 0x1F 0b11 -0x_f 1_000 1:30 190:20:30.15 -1:30 1:60 .inf -.INF .NaN inf
		1.0e+3 1.e-3 1.5e3 1234e567 2024-01-31 2024-1-3 2001-12-14t21:59:43.10-05:00 123456789012345678901234567890 0.1234567890123456789`)
	spellings := rapid.StringMatching(`[-+]?[0189.][0159._:e+-]{0,4}[0-9]`)
	for seed := range 500 {
		scalars = append(scalars, spellings.Example(seed))
	}
	file := save(t, "a.yaml", "m: &m {p: 1, q: 2}\nN: {r: 0, <<: [*m, {s: 1, p: 3}], q: 4}\nA:\n- "+strings.Join(scalars, "\n- "))
	result := resolve(t, Request{File: file})
	python(t, `
original = load(sys.argv[1])
same(json.loads(sys.argv[2]), original["N"])
for want, exported in zip(original["A"], json.loads(sys.argv[3]), strict=True):
    if isinstance(want, str) and isinstance(exported, float):
        want = float(want)
    if not isinstance(want, datetime.date):
        same(exported, want)
`, file, result.lookup("N").Value, result.lookup("A").Value)
}
