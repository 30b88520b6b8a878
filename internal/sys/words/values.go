package words

import (
	"slices"
	"strconv"
	"strings"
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

// ContainsAny reports whether one of the parts is in text.
func ContainsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}
