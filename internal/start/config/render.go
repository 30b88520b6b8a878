// The resolved file is written so that every value reads back with its type,
// in PyYAML too: floats have a point and a signed exponent, and a string is
// quoted unless it is plainly a word. Order is kept; comments and anchors are not.

package config

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

func (d document) render() ([]byte, error) {
	switch d.format {
	case formatJSON:
		return append(appendJSON(nil, d.root, "\n"), '\n'), nil
	case formatTOML:
		return appendTOML(nil, d.root, ""), nil
	}
	b := bytes.NewBufferString(d.header)
	encoder := yaml.NewEncoder(b)
	encoder.SetIndent(2)
	if err := encoder.Encode(styled(d.root)); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return b.Bytes(), err
}

// styled copies a tree into the form that makes the library write it safely.
// A scalar with no tag and no style is written exactly as its Value.
func styled(n *yaml.Node) *yaml.Node {
	out := &yaml.Node{Kind: n.Kind, Value: n.Value}
	for _, child := range n.Content {
		out.Content = append(out.Content, styled(child))
	}
	if n.Kind != yaml.ScalarNode {
		out.Tag = n.Tag
		return out
	}
	switch n.Tag {
	case intTag, boolTag, dateTag:
	case nullTag:
		out.Value = "null"
	case floatTag:
		if out.Value = nonFinite(n.Value); out.Value == "" {
			out.Value = portableFloat(n.Value)
		}
	case strTag:
		if !isPlainWord(n.Value) {
			out.Style = yaml.DoubleQuotedStyle
		}
	default:
		out.Tag, out.Style = n.Tag, n.Style|yaml.TaggedStyle
		if strings.Contains(n.Value, "\n") {
			out.Style |= yaml.DoubleQuotedStyle
		}
	}
	return out
}

const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

func isPlainWord(s string) bool {
	const start = letters + "_/"
	return plainTag(s) == strTag && strings.Contains(start, s[:1]) && strings.Trim(s, start+"0123456789.-") == ""
}

// appendJSON writes n on one line if newline is "". Otherwise newline, with the
// indentation so far, goes before each entry.
func appendJSON(b []byte, n *yaml.Node, newline string) []byte {
	if n.Kind == yaml.ScalarNode {
		return appendJSONScalar(b, n)
	}
	brackets, step := "[]", 1
	if n.Kind == yaml.MappingNode {
		brackets, step = "{}", 2
	}
	inner, colon := "", ":"
	if newline != "" {
		inner, colon = newline+"  ", ": "
	}
	b = append(b, brackets[0])
	for i := 0; i < len(n.Content); i += step {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(b, inner...)
		if n.Kind == yaml.MappingNode {
			b = append(appendJSONString(b, keyText(n.Content[i])), colon...)
		}
		b = appendJSON(b, n.Content[i+step-1], inner)
	}
	if len(n.Content) > 0 {
		b = append(b, newline...)
	}
	return append(b, brackets[1])
}

func keyText(key *yaml.Node) string {
	if key.Tag == nullTag {
		return "null"
	}
	return Text(key)
}

func appendJSONScalar(b []byte, n *yaml.Node) []byte {
	switch n.Tag {
	case nullTag:
		return append(b, "null"...)
	case intTag, boolTag:
		return append(b, Text(n)...)
	case floatTag:
		// JSON has no infinity or NaN; these spellings are Python's.
		number := strings.Replace(portableFloat(n.Value), "inf", "Infinity", 1)
		return append(b, strings.Replace(number, "nan", "NaN", 1)...)
	}
	return appendJSONString(b, n.Value)
}

func appendJSONString(b []byte, s string) []byte {
	b = append(b, '"')
	for _, c := range s {
		switch {
		case c == '"' || c == '\\':
			b = append(b, '\\', byte(c))
		case c == '\n':
			b = append(b, `\n`...)
		// Beyond what JSON demands, escape what a YAML reader would not take.
		case c < ' ', 0x7f <= c && c <= 0x9f, strings.ContainsRune("\u2028\u2029\ufeff\ufffe\uffff", c):
			b = fmt.Appendf(b, `\u%04x`, c)
		default:
			b = append(b, string(c)...)
		}
	}
	return append(b, '"')
}

// fingerprint hashes what a tree means, whatever its layout and spelling.
func fingerprint(n *yaml.Node) string {
	h := sha256.New()
	describe(h, n)
	return hex.EncodeToString(h.Sum(nil))
}

func describe(w io.Writer, n *yaml.Node) {
	var text string
	if n.Kind == yaml.ScalarNode {
		text = Text(n)
	}
	if f, err := strconv.ParseFloat(text, 64); n.Tag == floatTag && err == nil {
		text = fmt.Sprint(f) // 1e-4 is 0.0001
	}
	_, _ = fmt.Fprintf(w, "%s %d %q\n", n.Tag, len(n.Content), text) // a hash takes all it is given
	for _, child := range n.Content {
		describe(w, child)
	}
}
