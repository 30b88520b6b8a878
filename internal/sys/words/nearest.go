// A suggestion is made only when it is likely right: case and the choice of
// - or _ are free, and beyond that a name may differ by one slip in three
// letters, or be the beginning of a known name.

package words

import "strings"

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
		if n := slips(typed, folded); n <= allowed && (best == "" || n < fewest) {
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

// slips counts the insertions, deletions, replacements and swaps of
// neighbours that turn a into b.
func slips(a, b string) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, old, row = old, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			replace := old[j-1]
			if a[i-1] != b[j-1] {
				replace++
			}
			row[j] = min(replace, old[j]+1, row[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}

// Alike reports whether two names differ only in case, or in - and _.
func Alike(a, b string) bool { return fold(a) == fold(b) }
