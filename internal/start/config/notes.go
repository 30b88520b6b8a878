// Notes: what is allowed, but may not do what the user expects.

package config

import (
	"regexp"
	"slices"
	"strings"
)

// maxRemarks bounds the remarks of one kind.
const maxRemarks = 5

func addRemark(remarks []string, text string) []string {
	if len(remarks) < maxRemarks && !slices.Contains(remarks, text) {
		return append(remarks, text)
	}
	return remarks
}

// looksLikeCode finds arithmetic such as 2**10, and calls such as range(3).
func looksLikeCode(text string) bool {
	const number = `[-(\s]*\.?\d[\d_.]*(e-?\d+)?[)\s]*`
	return strings.ContainsAny(text, "*/+<(:") &&
		regexp.MustCompile(`^(`+number+`((\*\*?|//?|\+|<<)`+number+`)+|[A-Za-z_][\w.]*\(.*\)|lambda\b.*:.*)$`).MatchString(strings.TrimSpace(text))
}
