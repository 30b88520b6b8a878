package hostlist

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/tier"
)

func set[T int | string](items []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}

func checkFoldRoundTrip(t *testing.T, names []string) {
	t.Helper()
	list := Fold(names)
	got, err := Expand(list)
	slices.Sort(got)
	if err != nil || !slices.Equal(got, set(names)) {
		t.Fatalf("%q folds to %q, which expands to %q (%v)", names, list, got, err)
	}
}

func checkRangesRoundTrip(t *testing.T, numbers []int) {
	t.Helper()
	text := Ranges(numbers)
	if got, err := ParseRanges(text); err != nil || !slices.Equal(got, set(numbers)) {
		t.Fatalf("%v is written %q, which reads as %v (%v)", numbers, text, got, err)
	}
}

func TestRoundTrips(t *testing.T) {
	random := tier.Random()
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	for range 2000 {
		var names []string
		var numbers []int
		for range random.IntN(40) {
			n := random.IntN(15) + 90*random.IntN(2)
			numbers = append(numbers, n)
			names = append(names, fmt.Sprintf("%s%0*d%s", pick("n", "n", "r1n", ""), random.IntN(4), n, pick("", "", "-ib")))
		}
		checkFoldRoundTrip(t, names)
		checkRangesRoundTrip(t, numbers)
	}
}

// checkNames holds for whatever a parser accepts.
func checkNames(t *testing.T, names []string, err error) {
	t.Helper()
	if err != nil {
		if strings.Contains(err.Error(), "\n") {
			t.Fatalf("error %q is not one line", err)
		}
		return
	}
	if len(names) > maxItems {
		t.Fatalf("%d names are over the limit", len(names))
	}
	for _, name := range names {
		if name == "" || len(name) > maxNameLen || strings.ContainsAny(name, "[], \t\n") {
			t.Fatalf("%q is no host name", name)
		}
	}
	checkFoldRoundTrip(t, names[:min(len(names), 1000)])
}

func FuzzExpand(f *testing.F) {
	for list := range slurmAnswers(f) {
		f.Add(list)
	}
	f.Fuzz(func(t *testing.T, list string) {
		names, err := Expand(list)
		checkNames(t, names, err)
	})
}

func FuzzExpandRegex(f *testing.F) {
	f.Add("login,node[1:3,1-2]@0(4)")
	f.Add("n[3:9-10]-ib@0(2)")
	f.Fuzz(func(t *testing.T, regex string) {
		names, err := ExpandRegex(regex)
		checkNames(t, names, err)
	})
}

func FuzzParseRanges(f *testing.F) {
	f.Add("0-3,6\n")
	f.Add("9223372036854775806-9223372036854775807")
	f.Fuzz(func(t *testing.T, text string) {
		if numbers, err := ParseRanges(text); err == nil {
			checkRangesRoundTrip(t, numbers)
		}
	})
}
