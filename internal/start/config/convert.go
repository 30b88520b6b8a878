// An override's text takes the type of the value it replaces, or is refused.
// None replaces anything. Where there is no type to go by (in place of a null,
// or inside a new list or map) text is read as Python would read it, and a word
// that Python would not understand is a string. A string such as auto has no type either.

package config

import (
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/rankshim/rankshim/internal/sys/words"
)

// A mismatch is a value of another type than the one that it replaces.
type mismatch struct{ error }

// isUndecided finds a string that stands for a value to come: DeepSpeed's auto,
// and OmegaConf's ??? and ${interpolation}.
func isUndecided(n *yaml.Node) bool {
	if n.Tag != strTag || !strings.HasPrefix(n.Value, "${") {
		return n.Tag == strTag && (n.Value == "auto" || n.Value == "???")
	}
	depth := 0
	for i, c := range n.Value {
		switch c {
		case '{':
			depth++
		case '}':
			depth--
			if depth == 0 {
				return i == len(n.Value)-1 // ${a}/${b} is a string
			}
		}
	}
	return false
}

func convert(text string, old *yaml.Node) (*yaml.Node, error) {
	if !utf8.ValidString(text) {
		return nil, errors.New("the value is not UTF-8, as a config must be; use --env for raw bytes")
	}
	word := strings.TrimSpace(text)
	if word == "None" || word == "null" && old.Tag != strTag {
		return scalar(nullTag, "null"), nil
	}
	if old.Kind != yaml.ScalarNode {
		return convertCollection(word, old)
	}
	switch old.Tag {
	case strTag:
		if n, err := parseLiteral(text); err == nil && n.Style == yaml.DoubleQuotedStyle && word[0] != '(' {
			return n, nil
		}
		n := scalar(strTag, text)
		if old.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0 {
			n.Style = yaml.DoubleQuotedStyle
		}
		return n, nil
	case boolTag:
		if value, ok := words.Bool(word); ok {
			return scalar(boolTag, strconv.FormatBool(value)), nil
		}
		return nil, mismatch{errors.New("it replaces a boolean; give True or False")}
	case intTag:
		return convertInteger(word, old)
	case floatTag:
		if n := number(word); n != nil && isDecimal(n.Value) { // an integer may be too large
			return scalar(floatTag, n.Value), nil
		} else if special := nonFinite(word); special != "" {
			return scalar(floatTag, special), nil
		}
		return nil, mismatch{errors.New("it replaces a float; give a number such as 0.5 or 1e-4")}
	case tomlTimeTag:
		return convertTOMLTime(word)
	case dateTag:
		word = strings.Trim(word, `'"`)
		if plainTag(word) == dateTag {
			return scalar(dateTag, word), nil
		}
		return nil, mismatch{errors.New("it replaces a date; give one such as 2030-01-31, or quote the file's value to make it a string")}
	}
	if rest, tagged := strings.CutPrefix(word, old.Tag+" "); tagged && !strings.HasPrefix(old.Tag, "!!") { // as in "!ref <out>/log"
		return scalar(old.Tag, strings.TrimSpace(rest)), nil
	}
	if word != "" && (strings.Contains(`[({'"`, word[:1]) || strings.HasPrefix(word, dictCall)) {
		return parseLiteral(word)
	}
	if n := bareWord(word); n.Tag != strTag {
		return n, nil
	}
	return scalar(strTag, text), nil
}

func convertInteger(word string, old *yaml.Node) (*yaml.Node, error) {
	n := number(word)
	if n == nil {
		return nil, mismatch{errors.New("it replaces an integer; give a whole number")}
	}
	// 1e6 is how people write a number of steps.
	if exact, ok := new(big.Rat).SetString(n.Value); ok && exact.IsInt() {
		return scalar(intTag, exact.Num().String()), nil
	}
	return nil, mismatch{fmt.Errorf("it replaces an integer; give a whole number, or write %s.0 in the file to make it a float",
		brief(Text(old)))}
}

func convertCollection(word string, old *yaml.Node) (*yaml.Node, error) {
	want := "it replaces a list; give one such as [1, 2]"
	if old.Kind == yaml.MappingNode {
		want = `it replaces a map; give one such as {"a": 1}`
	}
	n, err := parseLiteral(word)
	if err != nil {
		return nil, mismatch{fmt.Errorf("%w (%s)", err, want)}
	} else if n.Kind != old.Kind {
		return nil, mismatch{errors.New(want)}
	}
	n.Tag = old.Tag // a !!python/tuple stays one
	return n, nil
}

// bareWord types unquoted text that has no type to go by.
func bareWord(word string) *yaml.Node {
	switch word {
	case "None", "null":
		return scalar(nullTag, "null")
	case "True", "true", "False", "false":
		return scalar(boolTag, strings.ToLower(word))
	case "inf", "-inf", "nan", "Infinity", "-Infinity", "NaN":
		return scalar(floatTag, nonFinite(word))
	}
	_, digits := cutSign(word)
	padded := len(digits) > 1 && digits[0] == '0' && strings.Trim(digits, "0123456789_") == ""
	if n := number(word); n != nil && !padded { // Python has no 007: it is a name
		return n
	}
	return scalar(strTag, word)
}

// number reads a Python integer or float, or returns nil. Leading zeros do not
// mean octal.
func number(word string) *yaml.Node {
	sign, digits := cutSign(strings.ToLower(word))
	if digits == "" || len(digits) > maxDigits || !strings.Contains(".0123456789", digits[:1]) {
		return nil
	}
	base := 0
	if !strings.ContainsAny(digits, "xob") {
		base, digits = 10, strings.ReplaceAll(digits, "_", "")
	}
	if n, ok := new(big.Int).SetString(sign+digits, base); ok && (base == 10 || len(n.String()) <= maxDigits) {
		return scalar(intTag, n.String())
	}
	if isDecimal(digits) {
		return scalar(floatTag, sign+digits)
	}
	return nil
}

// nonFinite returns YAML's spelling of an infinity or NaN, or "".
func nonFinite(word string) string {
	sign, rest := cutSign(strings.ToLower(word))
	switch strings.TrimPrefix(rest, ".") {
	case "inf", "infinity":
		return sign + ".inf"
	case "nan":
		return ".nan"
	}
	return ""
}
