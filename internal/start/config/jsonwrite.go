// Writing JSON: changed values into a file, and a list or map into a variable.

package config

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// jsonSplices appends the changes within a node.
func (d *document) jsonSplices(splices []splice, n *yaml.Node) []splice {
	at, inText := d.spans[n]
	switch {
	case !d.touched[n]:
		return splices
	case !inText: // the file was empty
		return append(splices, insertion(len(d.text), "\n"+string(appendJSON(nil, n))+"\n"))
	case d.isReplaced(n):
		return append(splices, splice{at, string(appendJSON(nil, n))})
	}
	old, added := inFile(n)
	for _, child := range old {
		splices = d.jsonSplices(splices, child)
	}
	if len(added) == 0 {
		return splices
	}
	end, separator := at.start+len("{"), ""
	if len(old) > 0 {
		end, separator = d.spans[old[len(old)-1]].end, ","+d.spaceBefore(old[len(old)-2])
	}
	for pair := range slices.Chunk(added, 2) {
		splices = append(splices, insertion(end, fmt.Sprintf("%s%s: %s", separator, appendJSON(nil, pair[0]), appendJSON(nil, pair[1]))))
		if len(old) == 0 {
			separator = ", "
		}
	}
	return splices
}

// spaceBefore returns the line feed and indentation of a key that starts its line, and else a space.
func (d *document) spaceBefore(key *yaml.Node) string {
	start := d.spans[key].start
	before := strings.TrimRight(d.text[:start], " \t")
	if !strings.HasSuffix(before, "\n") {
		return " "
	}
	return "\n" + d.text[len(before):start]
}

// appendJSON writes n on one line.
func appendJSON(b []byte, n *yaml.Node) []byte {
	if n.Kind == yaml.ScalarNode {
		return appendJSONScalar(b, n)
	}
	brackets, step := "[]", 1
	if n.Kind == yaml.MappingNode {
		brackets, step = "{}", 2
	}
	b = append(b, brackets[0])
	for i := 0; i < len(n.Content); i += step {
		if i > 0 {
			b = append(b, ',')
		}
		if n.Kind == yaml.MappingNode {
			b = append(appendJSONString(b, keyText(n.Content[i])), ':')
		}
		b = appendJSON(b, n.Content[i+step-1])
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
