package words

import (
	"encoding/json"
	"strconv"
	"strings"
	"unicode"
)

// Bool reads true, yes, on, 1 and their opposites, in any case.
func Bool(text string) (value, ok bool) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, true
	case "false", "no", "off", "0":
		return false, true
	}
	return false, false
}

// Int reads a whole number from low to high. It is always decimal: 010 is ten.
func Int(text string, low, high int) (value int, ok bool) {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil || int(n) < low || int(n) > high {
		return 0, false
	}
	return int(n), true
}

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

// Value returns that of the first KEY=value among fields, or "".
func Value(fields []string, key string) string {
	prefix := key + "="
	for _, field := range fields {
		if value, found := strings.CutPrefix(field, prefix); found {
			return value
		}
	}
	return ""
}
