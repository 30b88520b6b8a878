// An unquoted scalar in a YAML file has the type that PyYAML (YAML 1.1) gives
// it, since that is what the trainer would have read: no is false, 010 is 8 and
// 1:30 is 90. The one exception is a number such as 1e-4 or -.5, which PyYAML
// takes for a string though nobody means one.
//
// A node keeps its spelling in Value and its type in Tag.

package config

import (
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/rankshim/rankshim/internal/sys/words"
)

const (
	strTag   = "!!str"
	intTag   = "!!int"
	floatTag = "!!float"
	boolTag  = "!!bool"
	nullTag  = "!!null"
	dateTag  = "!!timestamp"
	listTag  = "!!seq"
	mapTag   = "!!map"
	mergeTag = "!!merge"

	maxDigits = 4300 // Python's own limit on an integer
)

// Compiled on first use, so that a job without a config does not pay for it.
var patterns struct {
	sync.Once
	integer, float, decimal, date *regexp.Regexp
}

func compilePatterns() {
	patterns.integer = regexp.MustCompile(`^[-+]?(0b_*[01][01_]*|0[0-7_]*|0x_*[\da-fA-F][\da-fA-F_]*|[1-9][\d_]*(:[0-5]?\d)*)$`)
	patterns.float = regexp.MustCompile(`^([-+]?\d[\d_]*(\.[\d_]*([eE][-+]\d+)?|(:[0-5]?\d)+\.[\d_]*)|` +
		`\.\d[\d_]*([eE][-+]\d+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$`)
	patterns.decimal = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)
	patterns.date = regexp.MustCompile(`^(\d{4}-\d\d-\d\d|\d{4}-\d\d?-\d\d?([Tt]| +)([01]?\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d*)?` +
		`( *(Z|[-+]\d\d?(:\d\d)?))?)$`)
}

func scalar(tag, value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: tag, Value: value}
}

// plainTag returns the type of an unquoted YAML scalar.
func plainTag(s string) string {
	switch s {
	case "", "~", "null", "Null", "NULL":
		return nullTag
	case "true", "True", "TRUE", "yes", "Yes", "YES", "on", "On", "ON",
		"false", "False", "FALSE", "no", "No", "NO", "off", "Off", "OFF":
		return boolTag
	}
	if len(s) > maxDigits || !strings.Contains("+-.0123456789", s[:1]) {
		return strTag
	}
	patterns.Do(compilePatterns)
	switch {
	case patterns.integer.MatchString(s):
		return intTag
	case patterns.float.MatchString(s), strings.ContainsAny(s, ".eE") && isDecimal(s):
		return floatTag
	case patterns.date.MatchString(s):
		if _, err := time.Parse("2006-1-2", s[:strings.IndexAny(s+" ", "Tt ")]); err == nil {
			return dateTag
		}
	}
	return strTag
}

// isDecimal reports whether s is a base-ten number within a float's range,
// which a commit hash such as 1234e567 is not.
func isDecimal(s string) bool {
	patterns.Do(compilePatterns)
	if len(s) > maxDigits || !patterns.decimal.MatchString(s) {
		return false
	}
	_, err := strconv.ParseFloat(s, 64)
	return err == nil
}

// Text returns a node from Load as a variable holds it: a number in base ten,
// true or false, "" for null, a list or map as JSON, anything else as written.
func Text(n *yaml.Node) string {
	if n.Kind != yaml.ScalarNode {
		return string(appendJSON(nil, n))
	}
	switch n.Tag {
	case nullTag:
		return ""
	case boolTag:
		value, _ := words.Bool(n.Value)
		return strconv.FormatBool(value)
	case intTag:
		return intText(n.Value)
	case floatTag:
		return floatText(n.Value)
	}
	return n.Value
}

func cutSign(s string) (sign, rest string) {
	if rest, ok := strings.CutPrefix(s, "-"); ok {
		return "-", rest
	}
	return "", strings.TrimPrefix(s, "+")
}

func intText(s string) string {
	sign, digits := cutSign(strings.ReplaceAll(s, "_", ""))
	base := 0 // by prefix: 0b, 0x, or 0 for octal
	if strings.Contains(digits, ":") {
		base = 10
	}
	var total, part big.Int
	for field := range strings.SplitSeq(digits, ":") {
		part.SetString(sign+field, base)
		total.Add(total.Mul(&total, big.NewInt(60)), &part)
	}
	return total.String()
}

// floatText tidies a float's spelling but keeps its digits, so nothing is
// rounded. The result is a JSON number, inf, -inf or nan.
func floatText(s string) string {
	sign, s := cutSign(strings.ToLower(strings.ReplaceAll(s, "_", "")))
	if s == ".inf" || s == ".nan" {
		return sign + s[1:]
	}
	mantissa, exponent, scaled := strings.Cut(s, "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	if strings.Contains(whole, ":") {
		whole = intText(whole)
	} else if whole = strings.TrimLeft(whole, "0"); whole == "" {
		whole = "0"
	}
	switch {
	case fraction != "":
		whole += "." + fraction
	case !scaled:
		whole += ".0"
	}
	if scaled {
		whole += "e" + exponent
	}
	return sign + whole
}

// portableFloat spells a float the one way that JSON, YAML 1.2 and PyYAML all
// read as a float, with a point and a signed exponent: 1e5 is 1.0e+5.
func portableFloat(s string) string {
	mantissa, exponent, scaled := strings.Cut(floatText(s), "e")
	if !scaled {
		return mantissa
	}
	if !strings.Contains(mantissa, ".") {
		mantissa += ".0"
	}
	if exponent[0] != '-' && exponent[0] != '+' {
		exponent = "+" + exponent
	}
	return mantissa + "e" + exponent
}
