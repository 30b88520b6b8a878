package main

import (
	goflag "flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/start/flags"
	"github.com/rankshim/rankshim/internal/sys/words"
)

var update = goflag.Bool("update", false, "rewrite the flags in docs/reference.md")

func readAll(t *testing.T, patterns ...string) map[string]string {
	t.Helper()
	texts := map[string]string{}
	for _, pattern := range patterns {
		files, _ := filepath.Glob("../../" + pattern)
		for _, file := range files {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			texts[strings.TrimPrefix(file, "../../")] = string(text)
		}
	}
	return texts
}

func TestFlagReference(t *testing.T) {
	table := "| Group | Flag | Meaning |\n|---|---|---|\n"
	for _, f := range flags.All() {
		table += fmt.Sprintf("| %s | `%s` | %s |\n", f.Group(), strings.ReplaceAll(strings.TrimSpace("--"+f.Name+" "+f.Arg()), "|", `\|`), f.Help())
	}
	const file = "docs/reference.md"
	text := readAll(t, file)[file]
	want := regexp.MustCompile(`\| Group \| Flag .*\n(\|.*\n)*`).ReplaceAllLiteralString(text, table)
	if *update {
		if err := os.WriteFile("../../"+file, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if !strings.Contains(text, table) {
		t.Errorf("%s is out of date; run go test ./cmd/rankshim -update", file)
	}
}

func TestEveryExampleParses(t *testing.T) {
	texts := readAll(t, "README.md", "docs/*.md")
	texts["--help"] = help(true)
	examples := 0
	for file, text := range texts {
		text = strings.ReplaceAll(text, "\\\n", "")
		for _, m := range regexp.MustCompile(`(?m)^ *(?:\$ )?(?:(?:srun|mpirun) .*?)?\brankshim (-.*?)(?: +#.*)?$`).FindAllStringSubmatch(text, -1) {
			args, err := words.Split(strings.ReplaceAll(m[1], `"$out`, `"out`)) // as the shell would
			if err == nil {
				r := read(append([]string{"rankshim"}, args...))
				if err = r.problem; err == nil && !r.Status && !r.Help {
					err = r.Validate()
				}
			}
			if examples++; err != nil {
				t.Errorf("%s: rankshim %s: %v", file, m[1], err)
			}
		}
	}
	if examples < 20 {
		t.Errorf("found only %d examples", examples)
	}
}

func TestDocsNameWhatExists(t *testing.T) {
	docs, source := readAll(t, "README.md", "docs/*.md"), ""
	for file, text := range readAll(t, "cmd/*/*.go", "bootstrap/*.go", "rendezvous/*.go", "internal/*/*.go", "internal/*/*/*.go") {
		if !strings.HasSuffix(file, "_test.go") {
			source += text
		}
	}
	for row := range strings.Lines(docs["docs/troubleshooting.md"]) {
		cell, _, _ := strings.Cut(strings.TrimPrefix(row, "| "), " | ")
		for _, m := range regexp.MustCompile("`(.*?)`").FindAllStringSubmatch(cell, -1) {
			if row[0] == '|' && !strings.Contains(source, m[1]) {
				t.Errorf("no message has %q", m[1])
			}
		}
	}
	for _, name := range bootstrap.Launchers() {
		if !strings.Contains(docs["docs/launchers.md"], "| `"+name+"` |") {
			t.Errorf("docs/launchers.md lacks %s", name)
		}
	}
	for file, text := range docs {
		if file != "README.md" && !strings.Contains(docs["README.md"], "("+file+")") {
			t.Errorf("the README does not list %s", file)
		}
		for _, m := range regexp.MustCompile(`\]\(([^)#]*)#?([^)]*)\)`).FindAllStringSubmatch(text, -1) {
			target, anchor := file, m[2]
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(file), m[1])
			}
			if _, err := os.Stat(filepath.Join("../..", target)); err != nil {
				t.Errorf("%s: %v", file, err)
			} else if anchor != "" && !slices.Contains(anchors(docs[target]), anchor) {
				t.Errorf("%s links to #%s, but %s has no such heading", file, anchor, target)
			}
		}
	}
}

// anchors names a page's headings as GitHub does: "The manager's secret" is the-managers-secret.
func anchors(page string) (names []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, m := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-"))
	}
	return names
}
