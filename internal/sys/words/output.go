package words

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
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
	if d = d.Round(100 * time.Millisecond); d > 5*time.Second {
		d = d.Round(time.Second)
	}
	if d >= time.Minute && d%time.Minute == 0 {
		return fmt.Sprintf("%dm", d/time.Minute)
	}
	return d.String()
}
