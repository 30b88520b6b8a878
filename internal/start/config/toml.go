// Reading TOML. The library's parser gives the keys in their order and place, and checks the syntax.
// Its decoder also finds a key that is defined twice, but takes quadratic time, so that is done here.

package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"go.yaml.in/yaml/v3"
)

// tomlTimeTag is for TOML's dates and times, which are not spelled as YAML's.
const tomlTimeTag = "!toml-time"

// A tomlTable describes a table, or a list of tables, that is not written as a value in brackets.
type tomlTable struct {
	madeBy madeBy
	header span // its own lines, or those of the header that implied it
	end    int  // of the last line below its header
}

type madeBy int

const (
	byHeader     madeBy = iota // [a], or the file itself
	byLongHeader               // [a.b] implies a
	byDottedKey                // a.b = 1
	byListHeader               // [[a]]
)

type tomlReader struct {
	*document
	line, offset int // of the expression being read
}

// readTOML returns the tree alone.
func readTOML(text string) (*yaml.Node, error) {
	d := document{source: source{text: text}}
	err := d.parseTOML()
	return d.tree, err
}

// parseTOML fails with a lineError. A key's span is that of its lines.
func (d *document) parseTOML() error {
	r := tomlReader{document: d, line: 1}
	d.format, d.spans, d.tables, d.index = formatTOML, map[*yaml.Node]span{}, map[*yaml.Node]*tomlTable{}, index{}
	d.tree = r.newTable(byHeader, span{})
	var parser unstable.Parser
	parser.Reset([]byte(d.text))
	var err error
	for section := d.tree; err == nil && parser.NextExpression(); {
		section, err = r.expression(section, parser.Expression())
	}
	if bad, ok := errors.AsType[*unstable.ParserError](parser.Error()); ok {
		// The highlight is a part of the text, so its capacity tells where it starts.
		r.moveTo(cap(parser.Data()) - cap(bad.Highlight))
		err = bad
	}
	if err != nil {
		return errorAt(r.line, "this is not valid TOML: "+brief(strings.TrimPrefix(err.Error(), "toml: ")))
	}
	return nil
}

func (r *tomlReader) moveTo(offset int) {
	offset = min(max(offset, r.offset), len(r.text))
	r.line += strings.Count(r.text[r.offset:offset], "\n")
	r.offset = offset
}

// expression returns the table that the next lines belong to.
func (r *tomlReader) expression(section *yaml.Node, e *unstable.Node) (*yaml.Node, error) {
	first := e.Key()
	first.Next()
	r.moveTo(int(first.Node().Raw.Offset))
	if e.Kind == unstable.KeyValue {
		key, err := r.keyValue(section, e, 0)
		if err == nil {
			r.spans[key] = r.lines(r.offset, int(e.Raw.Offset+e.Raw.Length))
			r.tables[section].end = r.spans[key].end
		}
		return section, err
	}
	header := r.lines(r.offset, r.offset)
	parent, last, err := r.descend(r.tree, e, byLongHeader, header)
	if err != nil {
		return nil, err
	}
	name, table := string(last.Data), r.newTable(byHeader, header)
	switch _, old, _ := r.index.entry(parent, name); {
	case old == nil && e.Kind == unstable.Table:
		r.index.add(parent, r.scalar(strTag, name), table)
	case old == nil:
		list := &yaml.Node{Kind: yaml.SequenceNode, Tag: listTag, Line: r.line, Content: []*yaml.Node{table}}
		r.tables[list] = &tomlTable{madeBy: byListHeader}
		r.index.add(parent, r.scalar(strTag, name), list)
	case e.Kind == unstable.Table && r.is(old, byLongHeader):
		r.tables[old], table = r.tables[table], old
	case e.Kind == unstable.ArrayTable && r.is(old, byListHeader):
		old.Content = append(old.Content, table)
	default:
		return nil, definedTwice(name)
	}
	return table, nil
}

func definedTwice(name string) error { return fmt.Errorf("%s is already defined", name) }

func (d *document) is(n *yaml.Node, how madeBy) bool {
	return d.tables[n] != nil && d.tables[n].madeBy == how
}

// lines widens a span to whole lines, with the last line feed.
func (r *tomlReader) lines(start, end int) span {
	return span{lineStart(r.text, start), min(lineEnd(r.text, end)+1, len(r.text))}
}

// descend follows e's dotted key from a table up to its last name, and makes the tables that are missing.
func (r *tomlReader) descend(table *yaml.Node, e *unstable.Node, how madeBy, header span) (_ *yaml.Node, last *unstable.Node, _ error) {
	key := e.Key()
	for depth := 0; key.Next() && !key.IsLast(); depth++ {
		name := string(key.Node().Data)
		_, next, _ := r.index.entry(table, name)
		switch {
		case depth == maxDepth:
			return nil, nil, tooDeep()
		case next == nil:
			next = r.newTable(how, header)
			r.index.add(table, r.scalar(strTag, name), next)
		case r.tables[next] == nil, how == byDottedKey && !r.is(next, byDottedKey):
			return nil, nil, definedTwice(name)
		case r.is(next, byListHeader): // [a.b] after [[a]] is in the last a
			next = next.Content[len(next.Content)-1]
		}
		table = next
	}
	return table, key.Node(), nil
}

func (r *tomlReader) keyValue(table *yaml.Node, e *unstable.Node, depth int) (key *yaml.Node, _ error) {
	table, last, err := r.descend(table, e, byDottedKey, span{})
	if err != nil {
		return nil, err
	}
	key = r.scalar(strTag, string(last.Data))
	if r.index.has(table, path{key.Value}) {
		return nil, definedTwice(key.Value)
	}
	value, err := r.value(e.Value(), int(last.Raw.Offset+last.Raw.Length), depth)
	if err == nil {
		r.index.add(table, key, value)
	}
	return key, err
}

func (r *tomlReader) newTable(how madeBy, header span) *yaml.Node {
	table := &yaml.Node{Kind: yaml.MappingNode, Tag: mapTag, Line: r.line}
	r.tables[table] = &tomlTable{how, header, header.end}
	return table
}

func (r *tomlReader) scalar(tag, value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: tag, Value: value, Line: r.line, Style: yaml.TaggedStyle}
}

// value reads the one that comes next after a position. The parser gives no span for a list or map.
func (r *tomlReader) value(v *unstable.Node, after, depth int) (*yaml.Node, error) {
	const between = whiteSpace + "=,"
	start := skip(r.text, after, between)
	n := &yaml.Node{Kind: yaml.SequenceNode, Tag: listTag, Line: r.line}
	switch {
	case depth > maxDepth:
		return nil, tooDeep()
	case v.Kind == unstable.InlineTable:
		n.Kind, n.Tag = yaml.MappingNode, mapTag
	case v.Kind != unstable.Array:
		n, err := r.single(v)
		r.spans[n] = span{start, start + int(v.Raw.Length)}
		return n, err
	}
	end := start + 1
	for children := v.Children(); children.Next(); {
		child := children.Node()
		if n.Kind == yaml.MappingNode {
			if _, err := r.keyValue(n, child, depth+1); err != nil {
				return nil, err
			}
			end = int(child.Raw.Offset + child.Raw.Length)
			continue
		}
		item, err := r.value(child, end, depth+1)
		if err != nil {
			return nil, err
		}
		n.Content, end = append(n.Content, item), r.spans[item].end
	}
	r.spans[n] = span{start, skip(r.text, end, between) + 1}
	return n, nil
}

func (r *tomlReader) single(v *unstable.Node) (*yaml.Node, error) {
	text := string(v.Data)
	switch v.Kind {
	case unstable.String:
		return r.scalar(strTag, text), nil
	case unstable.Bool:
		return r.scalar(boolTag, text), nil
	}
	// Only the decoder knows that a number is too large, or that a day does not exist.
	if err := toml.Unmarshal([]byte("value = "+text), new(map[string]any)); err != nil {
		return nil, err
	}
	if v.Kind != unstable.Integer && v.Kind != unstable.Float {
		return r.scalar(tomlTimeTag, text), nil
	}
	if n := number(text); n != nil {
		return r.scalar(n.Tag, n.Value), nil
	}
	return r.scalar(floatTag, nonFinite(text)), nil
}
