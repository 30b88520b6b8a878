package glob

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/tier"
)

func shell(t *testing.T, script string) string {
	t.Helper()
	cmd := exec.Command("bash")
	cmd.Stdin, cmd.Env = strings.NewReader(script), []string{"LC_ALL=C.UTF-8", "PATH=/usr/bin:/bin"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return string(out)
}

func paths(pattern string) (found []string, _ error) {
	matches, err := Find(pattern)
	for _, m := range matches {
		found = append(found, m.Path)
	}
	slices.Sort(found)
	return found, err
}

func TestFindsWhatBashFinds(t *testing.T) {
	t.Chdir(t.TempDir())
	shell(t, `mkdir -p ck-1 ck-20 .ck-3 real/code real/ck-1; ln -s real/code link
		for dir in . ck-1 ck-20 .ck-3 real real/ck-1; do touch $dir/{c-1.pt,c-20.ckpt,c-1.pt.tmp,t1,.c-1.pt,é1,ck-1.tar,-,a,b\,c}; done`)
	pieces := []string{
		"*", "*", "*", "*", "?", "c", "c-", "ck-", "1", "20", ".", ".pt", "t", "é", "-", ",", "/", "/", "*/", "ck-*/", "link/../", "./", "real/",
		"[!t]", "[^c]", "[0-9]", "[a-c]", "[.]", "[c-]", "[!p]", "[[:digit:]]", "[]c]", "{pt,ckpt}", "{c,t}", "{,.}", "{1,20,}", "{c*,t?}", "{1..3}", "{c}",
		`\c`, `\*`, `\.`, "$X", "~", "{ck-1/c,t}",
	}
	random, script := tier.Random(), "shopt -s nullglob; GLOBIGNORE=\n"
	var patterns []string
	for len(patterns) < 3000 {
		pattern := ""
		for range 1 + random.IntN(4) {
			pattern += pieces[random.IntN(len(pieces))]
		}
		if Check(pattern) == nil && pattern[0] != '/' && !strings.Contains("/"+pattern, "/..") || strings.HasPrefix(pattern, "link/../") && Check(pattern) == nil {
			patterns = append(patterns, pattern)
			script += "for f in " + pattern + `; do [ ! -e "$f" ] || printf '%s ' "$f"; done; echo` + "\n"
		}
	}
	some := 0
	for i, line := range strings.Split(shell(t, script), "\n")[:len(patterns)] {
		var want []string
		for _, path := range strings.Fields(line) {
			names := slices.DeleteFunc(strings.Split(path, "/"), func(name string) bool { return name == "" || name == "." })
			// Before 5.2, bash lets a wildcard match . and .. too.
			if len(names) > 0 && strings.Count(path, "..") == strings.Count(patterns[i], "..") {
				want = append(want, strings.Join(names, "/"))
			}
		}
		want = slices.Compact(slices.Sorted(slices.Values(want)))
		some += min(len(want), 1)
		if got, err := paths(patterns[i]); !slices.Equal(got, want) && (err == nil || want != nil) {
			t.Errorf("%s: bash finds %q, but got %q, %v", patterns[i], want, got, err)
		}
	}
	if some < 300 {
		t.Errorf("only %d patterns match anything", some)
	}
}

func TestWhatIsRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	shell(t, `mkdir -p out/ck-1 loop; touch out/ck-1/done file; ln -s nowhere out/ck-2; ln -s nowhere mount; ln -s ck-1 loop/ck-1`)
	for pattern, want := range map[string]string{
		"$SCRATCH/*": "a variable", "~/*": "a ~", "s3://b/*": "a URL", "**/a": "each level", "[[:digit:]]": "a class", "a[": "not closed",
		"{1..3}": "braces", "{TYPO}/*": "braces", "@(a|b)": "extended",
		"out/ck-*/done": "out/ck-2 is a link that leads nowhere", "out/*": "out/ck-2 is a link", "mount/*": "mount is a link",
		"file/*": "not a directory", "loop/*/done": "too many levels",
	} {
		if _, err := Find(pattern); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want an error with %q, got %v", pattern, want, err)
		}
	}
}

func TestEscape(t *testing.T) {
	name := filepath.Join(t.TempDir(), `~$a[1]{b,c}*?(\)`)
	if err := os.WriteFile(name+".pt", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := paths(Escape(name) + "*"); !slices.Equal(got, []string{name + ".pt"}) {
		t.Errorf("got %q, %v", got, err)
	}
}
