package words

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
)

// Printable escapes the characters that could move a terminal's cursor, recolour
// it or reorder its text. Line feeds and tabs stay.
func Printable(text string) string {
	var b strings.Builder
	for _, r := range strings.ToValidUTF8(text, "\uFFFD") {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// JSON writes a value as rankshim's output and files have it.
func JSON[T any](value T) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(value) // our types always encode
	return text.String()
}

// WithHint adds a line to a message, unless that has it already.
func WithHint(text, hint string) string {
	if strings.Contains(text, hint) {
		return text
	}
	return text + "\n  " + hint
}

// Span writes 9m59.98s as 10m.
func Span(d time.Duration) string {
	d = d.Round(100 * time.Millisecond)
	if d > 5*time.Second {
		d = d.Round(time.Second)
	}
	if d >= time.Minute && d%time.Minute == 0 {
		return fmt.Sprintf("%dm", d/time.Minute)
	}
	return d.String()
}

// Thousands writes 1204 as 1,204.
func Thousands(n uint64) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", Thousands(n/1000), n%1000)
}

// Spread writes the least and the most of some counts, for a table.
func Spread(counts []int) string {
	if len(counts) == 0 {
		return "-"
	} else if low, high := slices.Min(counts), slices.Max(counts); low != high {
		return fmt.Sprintf("%d-%d", low, high)
	}
	return fmt.Sprint(counts[0])
}

// Cell shortens a list, to keep a table's row on the screen. It leaves no part of an entry.
func Cell(list string) string {
	if len(list) <= 28 {
		return list
	}
	return list[:cmp.Or(strings.LastIndexByte(list[:25], ',')+1, 25)] + "..."
}

// Table lines up rows whose cells are separated by tabs. A row with no tab ends the columns above it.
func Table(rows []string) string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintln(columns, row)
	}
	_ = columns.Flush() // a Builder cannot fail
	return text.String()
}
