package config

import (
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
)

// A value is refused, or gives a file that reads back the same in each format.
func FuzzValue(f *testing.F) {
	for _, seed := range []string{`[1, 'a\n', (2.5e3,), {k: None}]`, "0x_f", "-inf", `"\ud83d\ude00"`, "1e6", "2**10", "{1: 2, '1': 2}",
		strings.Repeat("6", 310), "0x" + strings.Repeat("f", 300), "0x" + strings.Repeat("f", 4000)} {
		f.Add(seed)
	}
	files := map[string]string{
		"a.yaml": "a:\nb: x\nc: 1\nd: 0.5\ne:\n- 1\n",
		"b.yaml": "{a: , b: x, c: 1, d: 0.5, e: []}",
		"a.json": `{"a": null, "b": "x", "c": 1, "d": 0.5, "e": []}`,
		"a.toml": "a = 'auto'\nb = 'x'\nc = 1\nd = 0.5\ne = []\n",
	}
	f.Fuzz(func(t *testing.T, text string) {
		for name, content := range files {
			for _, key := range "abcde" {
				checkIsWritten(t, name, content, Edit{Key, string(key) + "=" + text})
			}
		}
	})
}

// Whatever a file holds, an override of any of its keys is made or refused, and never crashes.
func FuzzFile(f *testing.F) {
	for _, seed := range []string{sample, sampleTOML, "a: &x {b: [1, c:]}\n? d\ne:\n  <<: *x\nf: |+\n  g\n\n", `{"a": [1,], /* b */ "c": {}}`} {
		f.Add(seed, uint8(3))
	}
	f.Fuzz(func(t *testing.T, content string, nth uint8) {
		for _, name := range []string{"a.yaml", "a.json", "a.toml"} {
			doc, err := parseFile(name, []byte(content))
			if err != nil || len(doc.values.Content) == 0 {
				continue
			}
			paths := allPaths(doc.values, nil)
			key := paths[int(nth)%len(paths)].String()
			for _, text := range []string{key + ":=[1]", "+" + key + ".new=1"} {
				req := Request{File: name, Edits: []Edit{{Set, text}}}
				result, err := restarted(req, doc.source, nil).resolve()
				if err != nil {
					continue
				}
				if again, err := parseFile(name, result.Content); err != nil || fingerprint(again.values) != fingerprint(result.after) {
					t.Fatalf("%s gave %q, %v", text, result.Content, err)
				}
			}
		}
	})
}

// The library's decoder is the judge of what TOML allows.
func FuzzTOML(f *testing.F) {
	for _, seed := range []string{sampleTOML, "[a]\n[a]", "a.b = 1\n[a]", "[a.b]\n[a]\nb.c = 1", "a = {}\na.b = 1", "a = []\n[[a]]", "a.b.c = 1\n[a.d]", "a = 2024-02-30"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, ours := readTOML(text)
		if theirs := toml.Unmarshal([]byte(text), new(map[string]any)); (ours == nil) != (theirs == nil) && len(text) < 2*maxDepth {
			t.Fatalf("got %v, but the library gives %v", ours, theirs)
		}
	})
}

// A path is refused, or ends where a value may begin, and means the same with every step quoted.
func FuzzPath(f *testing.F) {
	for _, seed := range []string{`a.b[0].c=1`, `["a.b"]['\n'][ -1 ]:=x`, "a:=", "a[", `a["\`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, rest, err := parsePath(text)
		if err != nil {
			return
		}
		if len(p) == 0 || !strings.HasSuffix(text, rest) || rest != "" && !strings.HasPrefix(strings.TrimPrefix(rest, ":"), "=") {
			t.Fatalf("got %q and %q", p, rest)
		}
		quoted := ""
		for _, step := range p {
			quoted += `["` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(step) + `"]`
		}
		if again, tail, err := parsePath(quoted + rest); err != nil || !slices.Equal(again, p) || tail != rest {
			t.Fatalf("%q became %q, %q, %v", p, again, tail, err)
		}
	})
}
