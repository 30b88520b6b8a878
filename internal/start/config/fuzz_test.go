package config

import (
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// A value is refused, or gives a file that reads back the same in each format.
func FuzzValue(f *testing.F) {
	for _, seed := range []string{`[1, 'a\n', (2.5e3,), {k: None}]`, "0x_f", "-inf", `"\ud83d\ude00"`, "1e6", "2**10", "{1: 2, '1': 2}",
		strings.Repeat("6", 310), "0x" + strings.Repeat("f", 300), "0x" + strings.Repeat("f", 4000)} {
		f.Add(seed)
	}
	olds := []*yaml.Node{
		scalar(nullTag, "null"), scalar(strTag, "a"), scalar(intTag, "1"), scalar(floatTag, "0.5"), {Kind: yaml.SequenceNode, Tag: listTag},
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, old := range olds {
			value, err := convert(text, old)
			if err != nil || strings.Count(text, "[")+strings.Count(text, "(")+strings.Count(text, "{") >= maxDepth-1 {
				continue
			}
			root := &yaml.Node{Kind: yaml.MappingNode, Tag: mapTag, Content: []*yaml.Node{scalar(strTag, "a"), value}}
			checkReadsBack(t, root, ".yaml")
			if !strings.Contains(text, "{") { // the others' keys are always strings
				checkReadsBack(t, root, ".json")
			}
			if !strings.Contains(text, "{") && checkTOML(value) == nil {
				checkReadsBack(t, root, ".toml")
			}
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
