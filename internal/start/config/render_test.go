package config

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"
)

// failer is a test, or a case of a property.
type failer interface {
	Fatalf(format string, args ...any)
}

func checkReadsBack(t failer, root *yaml.Node, extension string) {
	content, err := document{root: root, format: map[string]format{".json": formatJSON, ".toml": formatTOML}[extension]}.render()
	if err != nil {
		t.Fatalf("%v", err)
	}
	again, err := parse(content, extension)
	if err != nil || fingerprint(again.root) != fingerprint(root) {
		t.Fatalf("%s was written as\n%s\nand read back differently (%v)", Text(root), content, err)
	}
}

func trees(depth int) *rapid.Generator[*yaml.Node] {
	text := rapid.OneOf(rapid.String(), rapid.StringMatching(`[-0-9e.:_ #]{0,5}|no|~|<<|=`))
	return rapid.Custom(func(t *rapid.T) *yaml.Node {
		n := &yaml.Node{Kind: yaml.MappingNode, Tag: mapTag}
		for _, key := range rapid.SliceOfNDistinct(text, 0, 4, rapid.ID).Draw(t, "keys") {
			list := &yaml.Node{Kind: yaml.SequenceNode, Tag: listTag, Content: []*yaml.Node{
				scalar(strTag, text.Draw(t, "string")),
				scalar(intTag, strconv.Itoa(rapid.Int().Draw(t, "integer"))),
				scalar(floatTag, strconv.FormatFloat(rapid.Float64().Draw(t, "float"), 'g', -1, 64)),
			}}
			if depth > 0 {
				list.Content = append(list.Content, trees(depth-1).Draw(t, "map"))
			}
			n.Content = append(n.Content, scalar(strTag, key), list)
		}
		return n
	})
}

func TestAnyTreeReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		root := trees(1).Draw(t, "root")
		checkReadsBack(t, root, ".yaml")
		checkReadsBack(t, root, ".json")
		checkReadsBack(t, root, ".toml")
	})
}

// python runs a script, which fails by raising, with PyYAML's loader as load.
func python(t *testing.T, script string, args ...string) {
	t.Helper()
	path := filepath.Join(cmp.Or(os.Getenv("RANKSHIM_TEST_TOOLS"), "/var/cache/rankshim-test"), "torch/bin/python")
	if _, err := os.Stat(path); err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skipf("no Python with PyYAML: %v", err)
	}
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
	result := resolve(t, req)
	if err := result.Write(); err != nil {
		t.Fatal(err)
	}
	return result
}

func TestPyYAMLReadsOverridesAsMeant(t *testing.T) {
	const values = `["no", "007", "1e-4", "1:30", "2024-01-31", "~", "", "=", "<<", "1_000", "a: b #c", "é😀\u0085\u2028\x7f\n ",
		1e-4, 1e5, 1.0, -0.5, 18446744073709551617, True, None, {"on": [], "z": {}}]`
	for _, file := range []string{"a.yaml", "a.json"} {
		save(t, file, `{"Z": [], "F": 0.5, "S": "x", "E": 1e-4}`)
		result := written(t, Request{File: file, Edits: keys("Z="+values, "F=2", "S=off")})
		python(t, `
want = {"Z": `+values+`, "F": 2.0, "S": "off", "E": 0.0001}
same(load(sys.argv[1]), want)
same(json.loads(sys.argv[2]), want["Z"])
if sys.argv[1].endswith("json"): same(json.load(open(sys.argv[1], encoding="utf-8")), want)
`, result.Path(), result.lookup("Z").Value)
	}
}

// PyYAML must read the resolved file, and the JSON in a variable, as it reads
// the original, apart from the numbers that it takes for strings.
func TestPyYAMLAgreesOnPlainScalars(t *testing.T) {
	scalars := strings.Fields(`yes No ON off y n ~ Null nUll 007 0o7 0x1F 0b11 -0x_f 1_000 1:30 190:20:30.15 -1:30 1:60 .inf -.INF .NaN inf
		1.0e+3 1.e-3 1.5e3 1234e567 2024-01-31 2024-1-3 2001-12-14t21:59:43.10-05:00 123456789012345678901234567890 0.1234567890123456789`)
	spellings := rapid.StringMatching(`[-+]?[0189.][0159._:e+-]{0,4}[0-9]`)
	for seed := range 500 {
		scalars = append(scalars, spellings.Example(seed))
	}
	file := save(t, "a.yaml", "m: &m {p: 1, q: 2}\nn: {r: 0, <<: [*m, {s: 1, p: 3}], q: 4}\nA:\n- "+strings.Join(scalars, "\n- "))
	result := written(t, Request{File: file})
	python(t, `
original, resolved = load(sys.argv[1]), load(sys.argv[2])
same(resolved["n"], original["n"])
for want, got, exported in zip(original["A"], resolved["A"], json.loads(sys.argv[3]), strict=True):
    if isinstance(want, str) and isinstance(got, float):
        want = float(want)
    same(got, want)
    if not isinstance(want, datetime.date):
        same(exported, want)
`, file, result.Path(), result.lookup("A").Value)
}
