// Writing changed values into YAML. Each reads back with its type, in PyYAML too: a float
// has a point and a signed exponent, and a string is quoted if it could be taken for
// anything else.

package config

import (
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

func (d *document) yamlSplices() []splice {
	if _, inText := d.spans[d.tree]; inText {
		return d.yamlChanges(nil, d.tree, false)
	}
	text := yamlEntries(d.tree.Content, false) + "\n" // the file was empty, or had only comments
	if d.text != "" && !strings.HasSuffix(d.text, "\n") {
		text = "\n" + text
	}
	return []splice{insertion(len(d.text), text)}
}

// yamlChanges appends the splices for the changes within a list or map.
func (d *document) yamlChanges(splices []splice, n *yaml.Node, inBrackets bool) []splice {
	inBrackets = inBrackets || n.Style&yaml.FlowStyle != 0
	old, added := inFile(n)
	for i, child := range old {
		switch {
		case d.isReplaced(child) && n.Kind == yaml.MappingNode:
			splices = append(splices, d.afterKey(old[i-1], d.yamlReplacement(child, inBrackets)))
		case d.isReplaced(child):
			splices = append(splices, d.yamlReplacement(child, inBrackets))
		case d.touched[child]:
			splices = d.yamlChanges(splices, child, inBrackets)
		}
	}
	if len(added) == 0 {
		return splices
	}
	text := yamlEntries(added, inBrackets)
	if len(old) == 0 {
		return append(splices, insertion(d.spans[n].end-len("}"), text))
	}
	last := d.spans[old[len(old)-1]]
	switch {
	case !inBrackets:
		return append(splices, insertion(lineEnd(d.text, last.end), indented("\n"+text, old[0].Column)))
	case last.start == last.end: // in {a:, b: 1}, some readers take the colon for part of the key
		return append(splices, insertion(last.end, " , "+text))
	}
	return append(splices, insertion(last.end, ", "+text))
}

func (d *document) yamlReplacement(n *yaml.Node, inBrackets bool) splice {
	value := styled(n)
	value.Anchor = n.Anchor
	// As the value of a key, it is written for a place like its own.
	text := strings.TrimPrefix(encode([]*yaml.Node{{Kind: yaml.ScalarNode, Value: "key"}, value}, inBrackets), "key:")
	at := d.spans[n]
	if at.start < at.end {
		text = strings.TrimPrefix(text, " ")
	}
	return splice{at, indented(text, n.Column)}
}

// afterKey fits a new value to its key.
func (d *document) afterKey(key *yaml.Node, value splice) splice {
	keyEnd := min(d.spans[key].end, value.start)
	switch between := d.text[keyEnd:value.start]; {
	case between == "": // as in {a, b}
		value.text = ":" + value.text
	case !strings.Contains(between, "\n") || value.start == value.end:
	case strings.TrimSpace(between) == ":" && between[0] != '\n': // the old value was on the lines below
		value.start, value.text = keyEnd, ": "+value.text
	default: // a list may start in its key's column, but no other value
		value.text = "  " + value.text
	}
	return value
}

// indented moves all lines but the first to a column.
func indented(text string, column int) string {
	return strings.ReplaceAll(text, "\n", "\n"+strings.Repeat(" ", max(column-1, 0)))
}

func yamlEntries(pairs []*yaml.Node, inBrackets bool) string {
	return encode(styled(&yaml.Node{Kind: yaml.MappingNode, Content: pairs}).Content, inBrackets)
}

// encode writes a map's entries, without its brackets or a last line feed.
func encode(pairs []*yaml.Node, inBrackets bool) string {
	m := &yaml.Node{Kind: yaml.MappingNode, Content: pairs}
	if inBrackets {
		m.Style = yaml.FlowStyle
	}
	var b strings.Builder
	encoder := yaml.NewEncoder(&b)
	encoder.SetIndent(2)
	_, _ = encoder.Encode(m), encoder.Close() // a failure shows when the text is read back
	text := strings.TrimSuffix(b.String(), "\n")
	if inBrackets {
		return strings.TrimSuffix(strings.TrimPrefix(text, "{"), "}")
	}
	return text
}

// styled copies a tree into the form that makes the library write it safely.
func styled(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.ScalarNode {
		return styledScalar(n)
	}
	out := &yaml.Node{Kind: n.Kind, Tag: n.Tag, Style: n.Style & yaml.FlowStyle}
	for i, child := range n.Content {
		child = target(child)
		if isKey := n.Kind == yaml.MappingNode && i%2 == 0; child.Anchor != "" && !isKey {
			out.Content = append(out.Content, &yaml.Node{Kind: yaml.AliasNode, Value: child.Anchor})
		} else {
			out.Content = append(out.Content, styled(child))
		}
	}
	return out
}

// styledScalar leaves out the tag and the style where it can: the library then writes exactly the Value.
func styledScalar(n *yaml.Node) *yaml.Node {
	out := &yaml.Node{Kind: yaml.ScalarNode, Value: n.Value}
	quoted := n.Style&^yaml.TaggedStyle != 0 || strings.Contains(n.Value, "\n")
	switch {
	case typeOf(n).Tag == nullTag:
		out.Value = "null"
	case n.Style == 0 && !quoted: // the file's own spelling
	case slices.Contains([]string{intTag, boolTag, dateTag}, n.Tag):
	case n.Tag == floatTag:
		out.Value = nonFinite(n.Value)
		if out.Value == "" {
			out.Value = portableFloat(n.Value)
		}
	case n.Tag == strTag:
		if quoted || !mayBePlain(n.Value) {
			out.Style = yaml.DoubleQuotedStyle
		}
	default:
		out.Tag, out.Style = n.Tag, yaml.TaggedStyle
		if quoted {
			out.Style |= yaml.DoubleQuotedStyle
		}
	}
	return out
}

const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

// mayBePlain is true of a string that no version of YAML reads as another type. That includes (3, 3),
// which HyperPyYAML takes for a tuple only without quotes. The library adds any that the syntax needs.
func mayBePlain(s string) bool {
	return plainTag(s) == strTag && strings.Contains(letters+"_/($", s[:1]) &&
		!strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) })
}
