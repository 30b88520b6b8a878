// Notes: what is allowed, but may not do what the user expects.

package config

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxRemarks = 5   // of one kind; they travel to the rendezvous
	maxLookups = 100 // of names on what may be a slow file server
)

func addRemark(remarks []string, text string) []string {
	if len(remarks) < maxRemarks && !slices.Contains(remarks, text) {
		return append(remarks, text)
	}
	return remarks
}

// looksLikeCode finds arithmetic such as 2**10, and calls such as dict(a=1).
func looksLikeCode(text string) bool {
	const number = `[-(\s]*\.?\d[\d_.]*(e-?\d+)?[)\s]*`
	return strings.ContainsAny(text, "*/+<(:") &&
		regexp.MustCompile(`^(`+number+`((\*\*?|//?|\+|<<)`+number+`)+|[A-Za-z_][\w.]*\(.*\)|lambda\b.*:.*)$`).MatchString(strings.TrimSpace(text))
}

// neighbourNote tells of a value that names a file relative to the original, as
// detectron2's _BASE_ does. From the resolved file it would lead nowhere.
func neighbourNote(root *yaml.Node, file, resolved string) string {
	dir := filepath.Dir(file)
	if sameFile(dir, filepath.Dir(resolved)) {
		return ""
	}
	// Data files beside a config in the working directory are found from there.
	onlyConfigs, lookups := sameFile(dir, "."), 0
	var find func(n *yaml.Node) *yaml.Node
	find = func(n *yaml.Node) *yaml.Node {
		extension := strings.ToLower(filepath.Ext(n.Value))
		if extension != "" && n.Tag != floatTag && !filepath.IsAbs(n.Value) && lookups < maxLookups &&
			(!onlyConfigs || slices.Contains([]string{".yaml", ".yml", ".json", ".toml", ".py"}, extension)) {
			lookups++
			if info, err := os.Stat(dir + "/" + n.Value); err == nil && !info.IsDir() {
				return n
			}
		}
		for i, child := range n.Content {
			if n.Kind == yaml.SequenceNode || i%2 == 1 {
				if found := find(child); found != nil {
					return found
				}
			}
		}
		return nil
	}
	if n := find(root); n != nil {
		return fmt.Sprintf("%s names %s, which lies beside it but not beside the resolved file; "+
			"if the trainer looks for it from there, add --resolved-dir %s", file, brief(n.Value), dir)
	}
	return ""
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}
