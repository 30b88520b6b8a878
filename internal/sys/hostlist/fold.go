// Folding is for messages, which name sets of hosts: it drops repeats and
// sorts by number, but keeps families of names in the order first seen.

package hostlist

import (
	"cmp"
	"slices"
	"strings"
)

// A family is the names that differ only in their last number.
type family struct {
	prefix, suffix string
	numbered       bool
}

type number struct{ value, width int }

// Fold writes names as a host list, such as "node[1-3,7],login", from which
// Expand returns the same set.
func Fold(names []string) string {
	var families []family
	members := map[family][]number{}
	for _, name := range names {
		f, n := splitName(name)
		if members[f] == nil {
			families = append(families, f)
		}
		members[f] = append(members[f], n)
	}
	entries := make([]string, len(families))
	for i, f := range families {
		entries[i] = f.fold(members[f])
	}
	return strings.Join(entries, ",")
}

func splitName(name string) (family, number) {
	const digits = "0123456789"
	end := strings.LastIndexAny(name, digits) + 1
	prefix := strings.TrimRight(name[:end], digits)
	value, ok := parseNumber(name[len(prefix):end])
	if !ok {
		return family{prefix: name}, number{}
	}
	return family{prefix, name[end:], true}, number{value, end - len(prefix)}
}

func (f family) fold(numbers []number) string {
	if !f.numbered {
		return f.prefix
	}
	slices.SortFunc(numbers, func(a, b number) int {
		return cmp.Or(cmp.Compare(a.width, b.width), cmp.Compare(a.value, b.value))
	})
	numbers = slices.Compact(numbers)
	var spans []span
	for _, n := range numbers {
		spans = extend(spans, n.value, n.width)
	}
	if len(numbers) == 1 {
		return f.prefix + formatSpans(spans) + f.suffix
	}
	return f.prefix + "[" + formatSpans(spans) + "]" + f.suffix
}
