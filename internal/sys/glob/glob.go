// Package glob finds what a shell would find for a pattern, or says why it cannot.
// Unlike a shell, it hides no error: to miss a checkpoint is to train over it.
package glob

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"
)

const special = `\*?[]{},$~(`

// Escape makes a text stand for itself in a pattern.
func Escape(text string) string {
	for _, c := range special {
		text = strings.ReplaceAll(text, string(c), `\`+string(c))
	}
	return text
}

// Check refuses what a shell would read in another way than Find does.
func Check(pattern string) error {
	bare := regexp.MustCompile(`\\[^.]`).ReplaceAllString(pattern, "x")
	for _, rule := range [][2]string{
		{`\$`, "a variable; let the shell put in its value, by using double quotes"},
		{`^~`, `a ~; write "$HOME"`},
		{`(^|[/{,.])\\\.`, "a backslash before a dot, which needs none"},
		{`://`, "a URL; give a path"},
		{`\*\*`, "**; write a * for each level of folders"},
		{`\[[^\]]*\[[:=.]`, "a class such as [[:digit:]]; write [0-9] or the like"},
		{`\[[^\]]*[/{}]|\[[!^]?\]`, "a [...] that is empty, or that holds a slash or a brace"},
		{`[?*+@!]\(`, "one of bash's extended patterns; write it with *, ?, [...] and {a,b}"},
		{`\{[^,}]*\}|\{[^}]*[/{\[]|\{([^}]*,)?[,}]|(^|/)\{([^}]*,)?\.|^[^{]*\}`, "braces other than a plain {a,b} within one name"},
	} {
		if regexp.MustCompile(rule[0]).MatchString(bare) {
			return errors.New("has " + rule[1])
		}
	}
	if !doublestar.ValidatePattern(pattern) {
		return errors.New(`has a [ or a { that is not closed; for the character itself, put \ before it`)
	}
	return nil
}

// Match is a file or folder, and what a link to it leads to.
type Match struct {
	Path string
	fs.FileInfo
}

// Find goes down one name at a time, and leaves ".." to the kernel, since a link may come before it.
func Find(pattern string) ([]Match, error) {
	if err := Check(pattern); err != nil {
		return nil, fmt.Errorf("%s %w", pattern, err)
	}
	names := slices.DeleteFunc(strings.Split(pattern, "/"), func(name string) bool { return name == "" || name == "." })
	folders := []string{""}
	if strings.HasPrefix(pattern, "/") {
		folders = []string{"/"}
	}
	var matches []Match
	for i, name := range names {
		matches = nil
		for _, folder := range folders {
			found, err := findIn(folder, name)
			if err != nil {
				return nil, fmt.Errorf("cannot be searched: %w", err)
			}
			matches = append(matches, found...)
		}
		// Below a wildcard, files may stand beside the folders. Above it, a file in a folder's place is an error.
		onlyFolders := slices.ContainsFunc(names[:i+1], isWild)
		if i == len(names)-1 {
			onlyFolders = strings.HasSuffix(pattern, "/") || strings.HasSuffix(pattern, "/.")
		}
		if onlyFolders {
			matches = slices.DeleteFunc(matches, func(m Match) bool { return !m.IsDir() })
		}
		folders = nil
		for _, m := range matches {
			folders = append(folders, m.Path+"/")
		}
	}
	return matches, nil
}

func isWild(name string) bool { return strings.ContainsAny(name, `*?[{\`) }

// findIn takes a folder that is empty or ends in a slash.
func findIn(folder, pattern string) (matches []Match, err error) {
	names := []string{pattern}
	if isWild(pattern) {
		if names, err = matchingNames(folder, pattern); err != nil {
			return nil, err
		}
	}
	for _, name := range names {
		path := folder + name
		info, err := os.Stat(path)
		if errors.Is(err, syscall.ENOENT) {
			if _, err := os.Lstat(path); err != nil {
				continue
			}
			return nil, fmt.Errorf("%s is a link that leads nowhere; mount what it leads to, or remove it", path)
		} else if err != nil {
			return nil, err
		}
		matches = append(matches, Match{path, info})
	}
	return matches, nil
}

func matchingNames(folder, pattern string) (names []string, _ error) {
	entries, err := os.ReadDir(folder + ".")
	for _, entry := range entries {
		hidden := strings.HasPrefix(entry.Name(), ".") && !strings.HasPrefix(pattern, ".")
		if !hidden && doublestar.MatchUnvalidated(pattern, entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}
