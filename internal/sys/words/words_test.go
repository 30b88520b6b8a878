package words

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/rankshim/rankshim/internal/testing/tier"
)

func TestMain(m *testing.M) {
	tier.SeedRapid()
	m.Run()
}

func TestSplit(t *testing.T) {
	for name, c := range map[string]struct {
		text string
		want []string
	}{
		"nothing":         {" \t\r\n", nil},
		"white space":     {" a\tb\nc ", []string{"a", "b", "c"}},
		"empty words":     {`'' ""`, []string{"", ""}},
		"joined quotes":   {`a'b c'"d e"`, []string{"ab cd e"}},
		"single quotes":   {`'\"'`, []string{`\"`}},
		"double quotes":   {`"\" \\ \$ \n '"`, []string{`" \ $ \n '`}},
		"backslash":       {`a\ b \'`, []string{"a b", "'"}},
		"continued line":  {"a \\\n b\\\nc", []string{"a", "bc"}},
		"never expanded":  {"$HOME `id` $(id) ~ * a;b #c", []string{"$HOME", "`id`", "$(id)", "~", "*", "a;b", "#c"}},
		"bytes are bytes": {"\xff é", []string{"\xff", "é"}},
	} {
		t.Run(name, func(t *testing.T) {
			if got, err := Split(c.text); err != nil || !slices.Equal(got, c.want) {
				t.Errorf("got %q, %v; want %q", got, err, c.want)
			}
		})
	}
}

func TestSplitRefusesUnfinishedText(t *testing.T) {
	for text, want := range map[string]string{`'a`: "unterminated '", `"a\"`: `unterminated "`, `"a\`: `unterminated "`, `a\`: "backslash"} {
		if _, err := Split(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Split(%q): got %v, want %q", text, err, want)
		}
	}
}

func TestQuoteLeavesPlainWords(t *testing.T) {
	for _, word := range []string{"python", "--LR=1e-4", "/a/b.py", "node1:29500,node2"} {
		if got := Quote(word); got != word {
			t.Errorf("Quote(%q) = %s", word, got)
		}
	}
}

func TestSplitUndoesQuote(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOf(rapid.OneOf(rapid.String(), rapid.StringMatching(`['"\\ a\n]*`))).Draw(t, "words")
		var line string
		for _, word := range want {
			line += " " + Quote(word)
		}
		if got, err := Split(line); err != nil || !slices.Equal(got, want) {
			t.Fatalf("Split(%q) = %q, %v", line, got, err)
		}
	})
}

func TestShellUndoesQuote(t *testing.T) {
	line, want := `printf '<%s>'`, ""
	for _, word := range []string{"", "it's", `"$HOME"`, "a b\n", "*", "~", "#", `\`, "{a,b}"} {
		line, want = line+" "+Quote(word), want+"<"+word+">"
	}
	if got, err := exec.Command("sh", "-c", line).Output(); err != nil || string(got) != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestNearest(t *testing.T) {
	known := []string{"timeout", "nproc-per-node", "dry-run", "LR", "N", "server", "servers"}
	for name, c := range map[string]struct{ typed, want string }{
		"exact":          {"servers", "servers"},
		"case":           {"lr", "LR"},
		"underscores":    {"nproc_per_node", "nproc-per-node"},
		"swap":           {"RL", "LR"},
		"missing letter": {"timout", "timeout"},
		"missing dash":   {"dryrun", "dry-run"},
		"beginning":      {"nproc", "nproc-per-node"},
		"far":            {"banana", ""},
		"one letter":     {"x", ""},
		"empty":          {"", ""},
	} {
		t.Run(name, func(t *testing.T) {
			if got := Nearest(c.typed, known); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
