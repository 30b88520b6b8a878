package config

import (
	"strings"
	"testing"
)

func TestUndecidedValuesAndOwnTypes(t *testing.T) {
	for name, c := range map[string]struct{ old, sweep, want, note string }{
		"auto":                 {"auto", "--A[x]=false", "false", ""},
		"missing":              {"???", "--A[x]=3", "3", ""},
		"interpolation":        {"${a.b}", "--A[x]=[1]", "[1]", ""},
		"nested":               {"${env:${b}}", "--A[x]=1", "1", ""},
		"word for placeholder": {"auto", "--A[x]=adam", `"adam"`, ""},
		"two interpolations":   {"${a}/${b}", "--A[x]=1", `"1"`, ""},
		"Auto":                 {"Auto", "--A[x]=false", `"false"`, ""},
		"float for integer":    {"100", "--A[x]:=0.25", "0.25", ""},
		"number for string":    {"a", "--set A.x:=7", "7", ""},
		"quoted":               {"1", `--set 'A.x:="7"'`, `"7"`, ""},
		"whole key":            {"1", `--A:={"x": 0.5}`, "0.5", ""},
		"the new type lasts":   {"100", "--A.x:=0.25 --A.x=1", "1.0", ""},
		":= in a value":        {"a", "--A.x=b:=c", `"b:=c"`, ""},
		"quotes in brackets":   {"[]", `--A.x=["1","True"]`, `["1","True"]`, ""},
		"spaces in brackets":   {"[]", `--A.x=[1, 2] --env B=1`, `[1,2]`, ""},
		"escaped quotes":       {"[]", `--A.x=[\"1\",\ 2]`, `["1",2]`, ""},
		"shell's quotes":       {"[]", `--A.x=['"1"',"'2'"]`, `["1","2"]`, ""},
		"power":                {"~", "--A.x=2**10", `"2**10"`, "--A.x=2**10 gives a string"},
		"call":                 {"auto", "--A.x=range(3)", `"range(3)"`, "nothing is evaluated"},
		"dict with spaces":     {"auto", `--A.x=dict(a="1", b=2) --env B=1`, `{"a":"1","b":2}`, ""},
		"quoted power":         {"~", `--A.x='"2**10"'`, `"2**10"`, ""},
		"power for a string":   {"a", "--A.x=2**10", `"2**10"`, ""},
		"path":                 {"~", "--A.x=runs/1", `"runs/1"`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			got := resolve(t, Request{File: save(t, "a.yaml", "A:\n  x: "+c.old), Sweep: c.sweep})
			if value := got.lookup("A").Value; value != `{"x":`+c.want+"}" {
				t.Errorf("got %s, want x to be %s", value, c.want)
			}
			wantRemark(t, got.Notes, c.note)
		})
	}
}

// wantRemark checks for one remark with this text, or for none.
func wantRemark(t *testing.T, remarks []string, want string) {
	t.Helper()
	if len(remarks) != min(len(want), 1) || !strings.Contains(strings.Join(remarks, ""), want) {
		t.Errorf("got %q, want %q", remarks, want)
	}
}

func TestColonEquals(t *testing.T) {
	file := save(t, "a.yaml", "N: 100\nA: {'x:': a, x: b}")
	_, err := Resolve(Request{File: file, Edits: keys("N=0.25")})
	wantError(t, err, "for a value of another type, write --N:=0.25")
	_, err = Resolve(Request{File: file, Sweep: "--N:=x", Locks: []string{"N"}})
	wantError(t, err, "locked")
	if got := resolve(t, Request{File: file, Edits: keys("A.x:=1")}).lookup("A").Value; got != `{"x:":"1","x":"b"}` {
		t.Errorf("a key that ends in a colon: got %s", got)
	}
	if got := resolve(t, Request{Edits: keys("N:=007")}).lookup("N").Value; got != "007" {
		t.Errorf("with no config: got %q", got)
	}
}

func TestLastOfRepeatedKeysWinsAsInPyYAML(t *testing.T) {
	for file, content := range map[string]string{"a.yaml": "A: {p: 1}\nb: 2\nA: {q: 3}\n", "a.json": "{\"A\": 1,\n\"b\": 2,\n\"A\": 3}"} {
		got := written(t, Request{File: save(t, file, content), Edits: keys("A:=5")})
		wantRemark(t, got.Warnings, file+":3: A already has another value, on line 1; the last one wins")
		python(t, `same(load(sys.argv[1]), {"A": 5, "b": 2})`, got.Path)
	}
}

func TestCurlyQuotesInYAMLGetANote(t *testing.T) {
	wantRemark(t, resolve(t, Request{File: save(t, "a.yaml", "a: it’s\nb: “x”\n")}).Notes, "a.yaml:2: “x” keeps its quotes, since YAML knows only straight ones")
}

func TestColonsInBracketsAsInPyYAML(t *testing.T) {
	for _, value := range []string{
		"{momentum:, lr: 1}", "{a:}", "{a :, b:}", "[a:, b]", "[[a:]]", "{a: {1:, no:}}", "{a:: 1}", "[a:: ]", "{a:: , é:}", "{a:b, 'c:', 'd:': }", "[http://x, a:b]", "{a:\n  , b}",
	} {
		file := save(t, "a.yaml", "opt: "+value+"\n'plain:':\nblock::\n")
		root, _, err := Load(file)
		must(t, err)
		python(t, "same(json.loads(sys.argv[2]), json.loads(json.dumps(load(sys.argv[1]))))", file, Text(root))
	}
	_, err := Resolve(Request{File: save(t, "a.yaml", "opt: {a: b:, c: 1}")}) // PyYAML refuses it too
	wantError(t, err, "a.yaml:1: b: ends in a colon")
}
