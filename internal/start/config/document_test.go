package config

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

type edits map[string]struct{ before, sweep, after string }

func (all edits) check(t *testing.T, file string) {
	for name, c := range all {
		t.Run(name, func(t *testing.T) {
			got := resolve(t, Request{File: save(t, file, c.before), Sweep: c.sweep})
			if diff := cmp.Diff(c.after, string(got.Content)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestYAMLIsEditedAsByHand(t *testing.T) {
	const rest = "# @package _global_\nk: (3, 3)\nn:   1e5 # why\nt: !new:a.B\n  x: !ref <n>\n"
	edits{
		"the rest keeps its text": {rest + "a:  1  # one\n", "--a=2", rest + "a:  2  # one\n"},
		"Windows's line endings":  {"a: 1\r\nb: 2\r\n", "--a=3 --set +c=4", "a: 3\r\nb: 2\r\nc: 4\r\n"},
		"wide characters":         {"é😀: {ü: 1, b: 2}\n", "--é😀.b=3", "é😀: {ü: 1, b: 3}\n"},
		"a tuple stays plain":     {"k: (3, 3)\n", "'--k=(5, 5)'", "k: (5, 5)\n"},
		"quotes stay":             {"a: 'x''y' # z\nb: \"\\\"\"\n", "--a=u --b=v", "a: \"u\" # z\nb: \"v\"\n"},
		"a string needs quotes":   {"a: x\nb: [x]\n", "--a=no --b[0]=y,z", "a: \"no\"\nb: ['y,z']\n"},
		"missing values":          {"a: # none\nb: {c, d: , e:}\nf:\n-\n", "--a=1 --b.c=2 --b.d=3 --b.e=4 --f[0]=5", "a: 1 # none\nb: {c: 2, d: 3 , e: 4}\nf:\n- 5\n"},
		"several lines":           {"a: x\n  y\nb: |\n  # z\n\nc: 1\n", "--a=u --b=v", "a: u\nb: v\n\nc: 1\n"},
		"a block list":            {"a:\n- 1\n- 2\nb: # why\n- 1\n", "--a=[3] --b=[4]", "a: [3]\nb: # why\n  [4]\n"},
		"a list keeps its tag":    {"a: !!python/tuple [1]\n", "--a=(2,)", "a: !!python/tuple [2]\n"},
		"a value loses its tag":   {"a: !PLACEHOLDER\nb: !ref <a>/x\n", "--a=/data --b=y", "a: /data\nb: y\n"},
		"or is given it again":    {"b: !ref <a>/x\nc: x\n", "'--b=!ref <a>/y' '--c=!ref z'", "b: !ref <a>/y\nc: \"!ref z\"\n"},

		"an alias follows":       {"lr: &lr 0.1\no: {lr: *lr}\n", "--lr=0.5", "lr: &lr 0.5\no: {lr: *lr}\n"},
		"an alias alone":         {"lr: &lr 0.1\no: {lr: *lr}\n", "--o.lr=0.5", "lr: &lr 0.1\no: {lr: 0.5}\n"},
		"an anchored map":        {"a: &a\n  p: 1\nb: *a\n", "--a=dict(q=2)", "a: &a {q: 2}\nb: *a\n"},
		"a merged key alone":     {"a: &a {p: 1}\nb:\n  <<: *a\nc: 1\n", "--b.p=2", "a: &a {p: 1}\nb:\n  <<: *a\n  p: 2\nc: 1\n"},
		"below a merged key":     {"a: &a\n  p:\n    k: (3, 3)\n    q: 1\nb:\n  <<: *a\n", "--b.p.q=2", "a: &a\n  p:\n    k: (3, 3)\n    q: 1\nb:\n  <<: *a\n  p:\n    k: (3, 3)\n    q: 2\n"},
		"below an alias":         {"a: &a [&x 1, 1e5, 2]\nb: [*a]\n", "--b[0][2]=3 --a[0]=4", "a: &a [&x 4, 1e5, 2]\nb: [[*x, 1e5, 3]]\n"},
		"the last of two":        {"a: 1\na: 1\n", "--a=2", "a: 1\na: 2\n"},
		"added after a comment":  {"a:\n  b: 1 # why\nc: 2", "--set +a.d.e=3 --set +f=4", "a:\n  b: 1 # why\n  d: {e: 3}\nc: 2\nf: 4"},
		"added in brackets":      {"a: {}\nb: {c: 1,}\n", "--set +a.x=1 --set +b.7=2", "a: {x: 1}\nb: {c: 1, 7: 2,}\n"},
		"added to a list's item": {"a:\n- b: |+\n    x\n\nc: 1\n", "--set +a[0].d=1", "a:\n- b: |+\n    x\n\n  d: 1\nc: 1\n"},
		"added to an empty file": {"# none", "--set +a=1", "# none\na: 1\n"},
	}.check(t, "a.yaml")
}

func TestJSONIsEditedAsByHand(t *testing.T) {
	all := edits{
		"the rest keeps its text": {`{"Z":1E5, /* why */ "a": 0.5,}`, "--a=1e-4", `{"Z":1E5, /* why */ "a": 1.0e-4,}`},
		"a list":                  {`{"a": [1, {"b": 2}]}`, `--a[1]={"c": "no"}`, `{"a": [1, {"c":"no"}]}`},
		"added on its own line":   {"{\n\t\"a\": {}\n}\n", "--set +a.b=1 --set +a.c=2 --set +d=3", "{\n\t\"a\": {\"b\": 1, \"c\": 2},\n\t\"d\": 3\n}\n"},
		"added to an empty file":  {"", "--set +a=1", "\n{\"a\":1}\n"},
	}
	for _, file := range []string{"a.json", "a.JSON", "a"} {
		all.check(t, file)
	}
}

func TestTOMLIsEditedAsByHand(t *testing.T) {
	edits{
		"the rest keeps its text": {"z = 0x1F\n[t] # why\na = 'x' # one\n", "--t.a=y", "z = 0x1F\n[t] # why\na = \"y\" # one\n"},
		"within brackets":         {"a = [ # why\n  [1], {b = 0o7, c = 2},\n]\n", "--a[0]=[3] --a[1].c=4", "a = [ # why\n  [3], {b = 0o7, c = 4},\n]\n"},
		"added in brackets":       {"a = {b.c = 0o7}\n", "--set +a.b.d=1", "a = {b = {c = 0o7, d = 1}}\n"},
		"added to sections":       {"[t]\na.b = 1\n\n[u]", "--set +t.a.c=2 --set +u.d=3 --set +e.f=4", "e = {f = 4}\n[t]\na.b = 1\na.c = 2\n\n[u]\nd = 3\n"},
		"added above a section":   {"a = 1\n[t.u]\n", "--set +t.b=2 --set +c=3", "a = 1\nc = 3\n[t]\nb = 2\n[t.u]\n"},
		"a section":               {"[t]\na = 1\n[u]\n[t.v]\nb = 2\n", "--t=dict(c=3)", "[t]\nc = 3\n[u]\n"},
		"a list of sections":      {"a = 1\n[[t]]\nb = 1\n[[t]]\nb = 2\n", "--t=[]", "a = 1\nt = []\n"},
		"one of those sections":   {"[[t]]\nb = 1\n[[t]]\nb = 2\n", "--t[0]=dict(c=3)", "[[t]]\nc = 3\n[[t]]\nb = 2\n"},
		"dotted keys":             {"a.b = 1\nc = 2\na.d = 3\n", "--a:=4", "c = 2\na = 4\n"},
	}.check(t, "a.toml")
}

func TestAnEditThatWouldChangeOtherValuesIsRefused(t *testing.T) {
	for content, want := range map[string]string{
		"a: {lr: &lr 1}\nb: *lr\n":           "holds an anchor, which another key uses",
		"z: &lr 0\na: {lr: &lr 1}\nb: *lr\n": "would change other values",
	} {
		_, err := Resolve(Request{File: save(t, "a.yaml", content), Sweep: "--a=dict(lr=2)"})
		wantError(t, err, want)
	}
}

func TestChangesNameEachOldAndNewValue(t *testing.T) {
	got := resolve(t, Request{File: save(t, "a.yaml", "lr: &lr 0.1\no: [{lr: *lr}]\nm: {a: 1}\n"), Sweep: "--lr=0.5 --m=dict(b=x) --set +n=1"}).Changes()
	want := []Change{{"lr", "0.1", "0.5"}, {"o[0].lr", "0.1", "0.5"}, {"m", `{"a":1}`, `{"b":"x"}`}, {"n", "", "1"}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
