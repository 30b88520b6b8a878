// Where each value of a YAML file begins and ends. The library gives only the line
// and column of a beginning, which is that of the anchor or tag if there is one.

package config

import (
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const whiteSpace = " \t\n"

// A yamlCursor only moves forward, so the cost is linear even if the file is one line.
type yamlCursor struct {
	text                 string
	offset, line, column int
	spans                map[*yaml.Node]span
}

func yamlSpans(text string, root *yaml.Node) map[*yaml.Node]span {
	c := yamlCursor{text: text, line: 1, column: 1, spans: map[*yaml.Node]span{}}
	c.measure(root)
	return c.spans
}

func (c *yamlCursor) seek(n *yaml.Node) int {
	for c.offset < len(c.text) && (c.line < n.Line || c.line == n.Line && c.column < n.Column) {
		char, size := utf8.DecodeRuneInString(c.text[c.offset:])
		c.offset += size
		c.column++
		if strings.ContainsRune("\n\u0085\u2028\u2029", char) { // YAML's line breaks
			c.line, c.column = c.line+1, 1
		}
	}
	return c.offset
}

// measure returns the node's end.
func (c *yamlCursor) measure(n *yaml.Node) int {
	start := c.seek(n)
	end := c.afterProperties(n, start)
	switch n.Kind {
	case yaml.AliasNode:
		end = start + len("*"+n.Value)
	case yaml.ScalarNode:
		end = c.scalarEnd(n, end)
	default:
		end = c.collectionEnd(n, end)
	}
	end = min(end, len(c.text))
	c.spans[n] = span{start, end}
	return end
}

// afterProperties passes over the node's anchor and tag, which may come in either order.
func (c *yamlCursor) afterProperties(n *yaml.Node, at int) int {
	anchored := n.Anchor != ""
	tagged := n.Style&yaml.TaggedStyle != 0 || n.Kind == yaml.ScalarNode && n.Value != "" // a lone ! sets no style
	for {
		next := skip(c.text, at, whiteSpace)
		switch rest := c.text[next:]; {
		case anchored && strings.HasPrefix(rest, "&"):
			at, anchored = min(next+len("&"+n.Anchor), len(c.text)), false
		case tagged && strings.HasPrefix(rest, "!"):
			at, tagged = next, false
			for at < len(c.text) && strings.IndexByte(whiteSpace+"}", c.text[at]) < 0 {
				at++
			}
		default:
			return at
		}
	}
}

func (c *yamlCursor) collectionEnd(n *yaml.Node, at int) int {
	open := skip(c.text, at, whiteSpace)
	bracketed := open < len(c.text) && (c.text[open] == '[' || c.text[open] == '{')
	if bracketed {
		at = open + 1
	}
	for i, child := range n.Content {
		if n.Kind != yaml.MappingNode || i%2 == 0 || !isBlank(child) {
			at = c.measure(child)
			continue
		}
		// A missing value has no position of its own. It would follow the key's colon.
		if colon := skip(c.text, at, whiteSpace); strings.HasPrefix(c.text[colon:], ":") {
			at = colon + 1
		}
		c.spans[child] = span{at, at}
	}
	if bracketed {
		return skip(c.text, at, whiteSpace+",") + 1
	}
	return at
}

func isBlank(n *yaml.Node) bool {
	return n.Kind == yaml.ScalarNode && n.Value == "" && n.Style == 0 && n.Anchor == ""
}

func (c *yamlCursor) scalarEnd(n *yaml.Node, at int) int {
	first := skip(c.text, at, whiteSpace)
	switch {
	case n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		return c.quotedEnd(first)
	case n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		return c.blockEnd(n, first)
	case n.Value == "":
		return at
	}
	return c.matchWords(n.Value, first)
}

func (c *yamlCursor) quotedEnd(open int) int {
	for at := open + 1; at < len(c.text); at++ {
		switch quote := c.text[open]; {
		case quote == '"' && c.text[at] == '\\', quote == '\'' && strings.HasPrefix(c.text[at:], "''"):
			at++
		case c.text[at] == quote:
			return at + 1
		}
	}
	return len(c.text)
}

// blockEnd is for a scalar that starts with | or >.
func (c *yamlCursor) blockEnd(n *yaml.Node, header int) int {
	body := lineEnd(c.text, header)
	end := c.matchWords(n.Value, body)
	if indicators, _, _ := strings.Cut(c.text[header:body], "#"); strings.Contains(indicators, "+") { // it keeps the blank lines after it
		blank := len(c.text) - len(strings.TrimLeft(c.text[end:], whiteSpace))
		end = max(end, lineStart(c.text, blank)-1)
	}
	return end
}

// matchWords finds the end of a value that has no escapes. Only its white space can differ from the text.
func (c *yamlCursor) matchWords(value string, at int) int {
	for word := range strings.FieldsSeq(value) {
		at += max(strings.Index(c.text[at:], word), 0)
		at = min(at+len(word), len(c.text))
	}
	return at
}
