// Ranges of numbers, alone ("0-3,6") or inside a host list's brackets. Numbers
// are plain decimal: no sign, no blanks, and a leading zero only pads.

package hostlist

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A span is the numbers from first to last, padded with zeros to width.
type span struct{ first, last, width int }

// Ranges writes non-negative numbers, given in any order, as "0-3,6".
func Ranges(numbers []int) string {
	var spans []span
	for _, n := range slices.Compact(slices.Sorted(slices.Values(numbers))) {
		spans = extend(spans, n, 0)
	}
	return formatSpans(spans)
}

// ParseRanges is the inverse of Ranges, and keeps the order written. It also
// reads the kernel's CPU lists, which end in a newline and may be empty.
func ParseRanges(s string) ([]int, error) {
	s = strings.TrimSpace(s)
	if s == "" {
		return nil, nil
	}
	spans, err := parseSpans(s)
	if err != nil {
		return nil, err
	}
	count := size(spans)
	if count > maxItems {
		return nil, fmt.Errorf("the ranges hold more than %d numbers", maxItems)
	}
	numbers := make([]int, 0, count)
	for _, s := range spans {
		for i := range s.last - s.first + 1 {
			numbers = append(numbers, s.first+i)
		}
	}
	return numbers, nil
}

func parseSpans(ranges string) ([]span, error) {
	var spans []span
	for text := range strings.SplitSeq(ranges, ",") {
		low, high, isRange := strings.Cut(text, "-")
		if !isRange {
			high = low
		}
		first, firstOK := parseNumber(low)
		last, lastOK := parseNumber(high)
		if !firstOK || !lastOK || first > last {
			return nil, fmt.Errorf("%.48q is not a number or a rising range such as 1-4", text)
		}
		// As in Slurm, the first number sets the width: 8-011 starts with 8.
		spans = append(spans, span{first, last, len(low)})
	}
	return spans, nil
}

func parseNumber(digits string) (int, bool) {
	n, err := strconv.ParseUint(digits, 10, strconv.IntSize-1)
	return int(n), err == nil
}

// size counts the numbers in spans. It stops above maxItems, so it cannot overflow.
func size(spans []span) int {
	n := 0
	for _, s := range spans {
		if s.last-s.first >= maxItems-n {
			return maxItems + 1
		}
		n += s.last - s.first + 1
	}
	return n
}

// extend adds n to the last span if it comes next there and is padded alike.
func extend(spans []span, n, width int) []span {
	if len(spans) > 0 {
		s := &spans[len(spans)-1]
		if n-1 == s.last && pad(n, s.width) == pad(n, width) {
			s.last = n
			return spans
		}
	}
	return append(spans, span{n, n, width})
}

func formatSpans(spans []span) string {
	texts := make([]string, len(spans))
	for i, s := range spans {
		texts[i] = pad(s.first, s.width)
		if s.last > s.first {
			texts[i] += "-" + pad(s.last, s.width)
		}
	}
	return strings.Join(texts, ",")
}

func pad(n, width int) string {
	digits := strconv.Itoa(n)
	return strings.Repeat("0", max(0, width-len(digits))) + digits
}
