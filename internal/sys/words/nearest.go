// A suggestion is made only when it is likely right: case and the choice of
// - or _ are free, and beyond that a name may differ by one slip in three
// letters (a swap of neighbours is one), or be the beginning of a known name.

package words

import (
	"strings"

	"github.com/hbollon/go-edlib"
)

// Nearest returns the known name closest to name, the first of equals, or ""
// if none is plausibly close.
func Nearest(name string, known []string) string {
	typed := fold(name)
	best, fewest := "", 0
	for _, candidate := range known {
		folded := fold(candidate)
		allowed := min(max(len(typed), len(folded), 3)/3, 3, len(typed)-1)
		if max(len(typed)-len(folded), len(folded)-len(typed)) > allowed {
			continue
		}
		if n := edlib.OSADamerauLevenshteinDistance(typed, folded); n <= allowed && (best == "" || n < fewest) {
			best, fewest = candidate, n
		}
	}
	if best != "" || len(typed) < 3 {
		return best
	}
	for _, candidate := range known {
		if strings.HasPrefix(fold(candidate), typed) {
			return candidate
		}
	}
	return ""
}

func fold(name string) string {
	return strings.ReplaceAll(strings.ToLower(name), "_", "-")
}

// Alike reports whether two names differ only in case, or in - and _.
func Alike(a, b string) bool { return fold(a) == fold(b) }
