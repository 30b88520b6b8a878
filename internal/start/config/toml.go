// TOML. The library checks a file, and its parser gives the keys in their order
// and the numbers with their digits, which decoding into a map would lose.

package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"go.yaml.in/yaml/v3"
)

// tomlTimeTag is for TOML's dates and times, which are not spelled as YAML's.
const tomlTimeTag = "!toml-time"

type tomlEntry struct {
	table *yaml.Node
	key   string
}

type tomlReader struct {
	entries map[tomlEntry]*yaml.Node
	line    int // of the expression being read
}

// parseTOML fails with a lineError.
func parseTOML(text string) (*yaml.Node, error) {
	if err := toml.Unmarshal([]byte(text), new(map[string]any)); err != nil {
		line := 1
		if at, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ = at.Position()
		}
		return nil, errorAt(line, "this is not valid TOML: "+brief(strings.TrimPrefix(err.Error(), "toml: ")))
	}
	r := tomlReader{entries: map[tomlEntry]*yaml.Node{}, line: 1}
	root := r.newTable()
	var parser unstable.Parser
	parser.Reset([]byte(text))
	for table, offset := root, uint32(0); parser.NextExpression(); {
		e := parser.Expression()
		key := e.Key()
		key.Next()
		r.line += strings.Count(text[offset:key.Node().Raw.Offset], "\n")
		offset = key.Node().Raw.Offset
		switch e.Kind {
		case unstable.Table:
			table = r.reach(root, e, r.newTable())
		case unstable.ArrayTable:
			list := r.reach(root, e, r.newList())
			table = r.newTable()
			list.Content = append(list.Content, table)
		default:
			r.reach(table, e, r.value(e.Value()))
		}
	}
	return root, nil
}

func (r *tomlReader) newTable() *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Tag: mapTag, Line: r.line}
}

func (r *tomlReader) newList() *yaml.Node {
	return &yaml.Node{Kind: yaml.SequenceNode, Tag: listTag, Line: r.line}
}

func (r *tomlReader) scalar(tag, value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: tag, Value: value, Line: r.line, Style: yaml.TaggedStyle}
}

// reach returns what e's dotted key names under node, and puts fresh there if it is new.
func (r *tomlReader) reach(node *yaml.Node, e *unstable.Node, fresh *yaml.Node) *yaml.Node {
	for key := e.Key(); key.Next(); {
		if node.Kind == yaml.SequenceNode { // [a.b] after [[a]] is in the last a
			node = node.Content[len(node.Content)-1]
		}
		entry := tomlEntry{node, string(key.Node().Data)}
		if r.entries[entry] == nil {
			r.entries[entry] = fresh
			if !key.IsLast() {
				r.entries[entry] = r.newTable()
			}
			node.Content = append(node.Content, r.scalar(strTag, entry.key), r.entries[entry])
		}
		node = r.entries[entry]
	}
	return node
}

func (r *tomlReader) value(v *unstable.Node) *yaml.Node {
	text := string(v.Data)
	switch v.Kind {
	case unstable.Array:
		list := r.newList()
		for item := v.Children(); item.Next(); {
			list.Content = append(list.Content, r.value(item.Node()))
		}
		return list
	case unstable.InlineTable:
		table := r.newTable()
		for pair := v.Children(); pair.Next(); {
			r.reach(table, pair.Node(), r.value(pair.Node().Value()))
		}
		return table
	case unstable.String:
		return r.scalar(strTag, text)
	case unstable.Bool:
		return r.scalar(boolTag, text)
	case unstable.Integer, unstable.Float:
		if n := number(text); n != nil {
			return r.scalar(n.Tag, n.Value)
		}
		return r.scalar(floatTag, nonFinite(text))
	}
	return r.scalar(tomlTimeTag, text)
}

func convertTOMLTime(word string) (*yaml.Node, error) {
	root, err := parseTOML("value = " + strings.Trim(word, `'"`))
	if err != nil || len(root.Content) != 2 || root.Content[1].Tag != tomlTimeTag {
		return nil, mismatch{errors.New("it replaces a date or time; give one such as 2030-01-31 or 07:30:00")}
	}
	return root.Content[1], nil
}

// checkTOML finds what an override can say but TOML cannot.
func checkTOML(n *yaml.Node) error {
	if n.Tag == nullTag {
		return errors.New(`TOML has no null; give a value, or '"None"' for the word`)
	}
	if n.Tag == intTag {
		if _, err := parseTOML("value = " + Text(n)); err != nil {
			return errors.New("TOML's integers have 64 bits; give a smaller one, or a float with :=")
		}
	}
	for _, child := range n.Content {
		if err := checkTOML(child); err != nil {
			return err
		}
	}
	return nil
}

// appendTOML writes a table's entries. Only the maps at its end can be sections,
// if the order is to be kept; the others are written inline.
func appendTOML(b []byte, table *yaml.Node, prefix string) []byte {
	inline := len(table.Content)
	for inline > 0 && table.Content[inline-1].Kind == yaml.MappingNode {
		inline -= 2
	}
	for pair := range slices.Chunk(table.Content[:inline], 2) {
		b = fmt.Appendf(b, "%s = %s\n", tomlKey(pair[0]), tomlValue(pair[1]))
	}
	for pair := range slices.Chunk(table.Content[inline:], 2) {
		if len(b) > 0 {
			b = append(b, '\n')
		}
		name := prefix + tomlKey(pair[0])
		b = appendTOML(fmt.Appendf(b, "[%s]\n", name), pair[1], name+".")
	}
	return b
}

func tomlKey(key *yaml.Node) string {
	name := keyText(key)
	if name != "" && strings.Trim(name, letters+"0123456789_-") == "" {
		return name
	}
	return string(appendJSONString(nil, name))
}

func tomlValue(n *yaml.Node) string {
	var items []string
	switch {
	case n.Kind == yaml.SequenceNode:
		for _, item := range n.Content {
			items = append(items, tomlValue(item))
		}
		return "[" + strings.Join(items, ", ") + "]"
	case n.Kind == yaml.MappingNode:
		for pair := range slices.Chunk(n.Content, 2) {
			items = append(items, tomlKey(pair[0])+" = "+tomlValue(pair[1]))
		}
		return "{" + strings.Join(items, ", ") + "}"
	case n.Tag == strTag:
		return string(appendJSONString(nil, n.Value)) // JSON's escapes are TOML's too
	}
	return Text(n)
}
