package words

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestPasted(t *testing.T) {
	for text, want := range map[string]string{
		"--NAME=“a”": "a curly quote (U+201C)", "‘a’": "a curly quote", "—timeout": "an em dash", "–-x": "an en dash",
		"1e−4": "minus", "10\r": "a carriage return", "a\u00a0b": "a no-break space", "a\u200b": "invisible", "[1，2]": "retype it as ,",
		"--NAME=“模型”": "a curly quote", "模型\r": "a carriage return",
		"plain 'text'": "", "it’s": "", "a – b": "", "你好，世界": "", "\xff": "",
	} {
		if got := Pasted(text); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestSplitOverrides(t *testing.T) {
	for text, want := range map[string][]string{
		`--A=["1", 'a ] b'] --B=(1, 2)`: {`--A=["1", 'a ] b']`, "--B=(1, 2)"},
		`--set a:={"k": ["\""]}`:        {"--set", `a:={"k": ["\""]}`},
		`--A=[\"1\"] --B=["\"1\""]`:     {`--A=["1"]`, `--B=["1"]`},
		`--A=[ --B=]`:                   {"--A=[", "--B=]"},
		`--A=["a b"]c --B=x["y"]`:       {"--A=[a b]c", "--B=x[y]"},
	} {
		if got, err := SplitOverrides(text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", text, got, err)
		}
	}
}

func TestQuotedOverridesKeepTheirMeaning(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var want []string
		var whole, values string
		for _, value := range rapid.SliceOfN(rapid.StringMatching(`[][(){}'"\\ =,a-]{0,8}`), 1, 3).Draw(t, "values") {
			want, whole, values = append(want, "--A="+value), whole+" "+Quote("--A="+value), values+" --A="+Quote(value)
		}
		for _, text := range []string{whole, values} {
			if got, err := SplitOverrides(text); err != nil || !slices.Equal(got, want) {
				t.Fatalf("%s: got %q, %v", text, got, err)
			}
		}
	})
}
