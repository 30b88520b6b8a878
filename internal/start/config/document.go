// A document is a file as it was written: its text, and a tree that still has the
// aliases and merge keys. An override changes the tree, as a person would change the
// text, and only the changed places are written anew. So all else keeps its spelling,
// and reads as before in whatever library the trainer has.

package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A span is where something stands in the text.
type span struct{ start, end int }

// A splice puts text in the place of a span.
type splice struct {
	span
	text string
}

type document struct {
	source
	format format
	tree   *yaml.Node
	spans  map[*yaml.Node]span // of what was in the file
	tables map[*yaml.Node]*tomlTable
	index  index

	// values is the tree as a reader sees it before any override; see expand.go.
	values          *yaml.Node
	warnings, notes []string

	touched  map[*yaml.Node]bool         // on the path of an override
	replaced map[*yaml.Node][]*yaml.Node // each with the children that it had in the file
}

// reach returns the node that p names, fit to be replaced without changing any other
// place but its own aliases. With add, it makes the keys that are missing.
func (d *document) reach(p path, add bool) (*yaml.Node, error) {
	node := d.tree
	for i, step := range p {
		d.touched[node] = true
		if node.Kind == yaml.AliasNode && target(node).Kind != yaml.ScalarNode {
			d.writeOut(node)
		}
		numbered := plainTag(step) == intTag
		if add && typeOf(node).Tag == nullTag && !numbered { // [0] would ask for a list
			d.replace(node, &yaml.Node{Kind: yaml.MappingNode, Tag: mapTag, Style: yaml.FlowStyle})
		}
		if node.Kind == yaml.MappingNode {
			switch key, value, own := d.index.entry(node, step); {
			case key != nil && !own: // it came through <<
				d.index.add(node, stated(typeOf(key)), aliasOf(value))
			case key == nil && add && numbered && d.format == formatYAML:
				d.index.add(node, stated(scalar(intTag, step)), stated(scalar(nullTag, "null")))
			case key == nil && add:
				d.index.add(node, stated(scalar(strTag, step)), stated(scalar(nullTag, "null")))
			}
		}
		var err error
		if node, err = d.index.step(node, p, i); err != nil {
			return nil, err
		}
	}
	d.touched[node] = true
	return node, nil
}

// replace keeps the node's anchor, so its aliases follow.
func (d *document) replace(node, value *yaml.Node) {
	if !d.isReplaced(node) {
		d.replaced[node] = node.Content
	}
	delete(d.index, node)
	*node = yaml.Node{
		Kind: value.Kind, Tag: value.Tag, Value: value.Value, Style: value.Style, Content: value.Content,
		Anchor: node.Anchor, Line: node.Line, Column: node.Column,
	}
}

func (d *document) isReplaced(node *yaml.Node) bool {
	_, replaced := d.replaced[node]
	return replaced
}

// writeOut turns an alias of a list or map into one of its own, whose entries are aliases.
// One of them can then change, while the others go on following the anchor.
func (d *document) writeOut(alias *yaml.Node) {
	original := target(alias)
	own := &yaml.Node{Kind: original.Kind, Tag: original.Tag}
	for _, child := range original.Content {
		own.Content = append(own.Content, aliasOf(child))
	}
	d.replace(alias, own)
}

// aliasOf needs no anchor. Where there is none, the value is written again.
func aliasOf(n *yaml.Node) *yaml.Node { return &yaml.Node{Kind: yaml.AliasNode, Alias: n} }

func target(n *yaml.Node) *yaml.Node {
	for n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	return n
}

// typeOf returns a node with its type in Tag, and without its children.
func typeOf(n *yaml.Node) *yaml.Node {
	n = target(n)
	typed := &yaml.Node{Kind: n.Kind, Tag: n.Tag, Value: n.Value, Style: n.Style}
	if n.Kind == yaml.ScalarNode && n.Style == 0 {
		typed.Tag = plainTag(n.Value)
	}
	return typed
}

// stated marks a new value as having its types already, so that the string "no" stays one.
// It has no line, which tells it from what was in the file.
func stated(n *yaml.Node) *yaml.Node {
	n.Line = 0
	if n.Kind == yaml.ScalarNode {
		n.Style |= yaml.TaggedStyle
	} else {
		n.Style = yaml.FlowStyle
	}
	for _, child := range n.Content {
		stated(child)
	}
	return n
}

// edited returns the text with the tree's changes. It reads that text back, and
// fails unless it has exactly the values that are wanted.
func (d *document) edited(want *yaml.Node) ([]byte, error) {
	var splices []splice
	switch d.format {
	case formatJSON:
		splices = d.jsonSplices(nil, d.tree)
	case formatTOML:
		splices = d.tomlSplices()
	default:
		splices = d.yamlSplices()
	}
	changed := d.source
	changed.text = spliced(d.text, splices)
	again, err := changed.parse()
	switch {
	case err != nil && strings.Contains(err.Error(), "unknown anchor"):
		return nil, errors.New("an override replaces a list or map that holds an anchor, which another key uses; " +
			"override its entries one by one")
	case err != nil:
		return nil, fmt.Errorf("the overrides do not fit the way that it is written (line %w); make this change in an editor", err)
	case fingerprint(again.values) != fingerprint(want):
		return nil, errors.New("the overrides would change other values, as it is written; make this change in an editor")
	}
	return changed.bytes(), nil
}

// spliced keeps the order of insertions at one place.
func spliced(text string, splices []splice) string {
	slices.SortStableFunc(splices, func(a, b splice) int { return cmp.Or(a.start-b.start, a.end-b.end) })
	var out strings.Builder
	done := 0
	for _, s := range splices {
		out.WriteString(text[done:max(done, s.start)])
		out.WriteString(s.text)
		done = max(done, s.end)
	}
	return out.String() + text[done:]
}

func insertion(at int, text string) splice { return splice{span{at, at}, text} }

// inFile splits a collection's children into those that the file had, and those added since.
func inFile(n *yaml.Node) (old, added []*yaml.Node) {
	at := len(n.Content)
	for n.Kind == yaml.MappingNode && at > 0 && n.Content[at-2].Line == 0 {
		at -= 2
	}
	return n.Content[:at], n.Content[at:]
}

// skip returns the first position from at that holds neither one of chars nor a # comment.
func skip(text string, at int, chars string) int {
	for at < len(text) {
		if text[at] == '#' {
			at = lineEnd(text, at)
		} else if strings.IndexByte(chars, text[at]) >= 0 {
			at++
		} else {
			break
		}
	}
	return at
}

func lineStart(text string, at int) int { return strings.LastIndexByte(text[:at], '\n') + 1 }

// lineEnd is the position of the next line feed, or of the text's end.
func lineEnd(text string, at int) int {
	if length := strings.IndexByte(text[at:], '\n'); length >= 0 {
		return at + length
	}
	return len(text)
}
