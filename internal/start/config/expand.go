// A file's values, as a reader gets them: a plain tree, within limits, in which each
// alias has become a copy.
// Merge keys follow PyYAML, in precedence and in order. Of a key given twice
// the last wins, as there, but not silently.
// Tags such as !include are carried along and never acted on.

package config

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxDepth  = 64
	maxValues = 200_000  // keys included
	maxText   = 16 << 20 // bytes in all scalars
)

func tooDeep() error {
	return fmt.Errorf("nested more than %d deep; flatten it, or look for an alias inside its own anchor", maxDepth)
}

type expander struct {
	values, text int
	repeats      []*lineError // keys given twice with different values
	notes        []string
}

// copy fails with a lineError.
func (e *expander) copy(n *yaml.Node, depth int) (*yaml.Node, error) {
	n = target(n)
	e.values++
	e.text += len(n.Value) + len(n.Tag)
	if depth > maxDepth {
		return nil, &lineError{n.Line, tooDeep()}
	} else if e.values > maxValues || e.text > maxText {
		return nil, errorAt(n.Line, fmt.Sprintf("more than %d values or %d MiB once aliases are expanded; "+
			"keep bulk data in a file of its own", maxValues, maxText>>20))
	}
	out := &yaml.Node{Kind: n.Kind, Tag: n.Tag, Value: n.Value, Line: n.Line}
	if n.Kind == yaml.ScalarNode {
		out.Style = n.Style & yaml.DoubleQuotedStyle
		if n.Style == 0 && strings.IndexAny(n.Value, "“‘„") == 0 {
			e.notes = addRemark(e.notes, fmt.Sprintf("%d: %s keeps its quotes, since YAML knows only straight ones; retype them as \" or '",
				n.Line, brief(n.Value)))
		}
		return out, setType(out, n.Style)
	}
	for _, child := range n.Content {
		c, err := e.copy(child, depth+1)
		if err != nil {
			return nil, err
		}
		if n.Kind == yaml.SequenceNode || len(out.Content)%2 == 1 {
			if c.Tag == mergeTag {
				c.Tag = strTag // << merges only as a key
			}
		}
		out.Content = append(out.Content, c)
	}
	if n.Kind == yaml.MappingNode {
		return out, e.merge(out)
	}
	return out, nil
}

// setType replaces the library's guess at a scalar's type, or checks the type
// that the file states.
func setType(n *yaml.Node, style yaml.Style) error {
	if style == 0 && n.Tag != mergeTag {
		if space := falseSpace(n.Value); space != "" {
			err := errorAt(n.Line, fmt.Sprintf("%+.40q has a blank that is text to YAML; quote it if that is meant", n.Value))
			return aboutLine(err, n.Line, space)
		}
		n.Tag = plainTag(n.Value)
		return nil
	}
	switch n.Tag {
	case intTag, floatTag, boolTag, nullTag, dateTag:
		if plainTag(n.Value) != n.Tag && (n.Tag != floatTag || !isDecimal(n.Value) && plainTag(n.Value+".") != floatTag) {
			return errorAt(n.Line, fmt.Sprintf("%s is not a valid %s; correct it or remove the tag", brief(n.Value), n.Tag))
		}
	case listTag, mapTag:
		return errorAt(n.Line, fmt.Sprintf("a single value is tagged %s; remove the tag", n.Tag))
	}
	return nil
}

// merge replaces a map's << entries by what they name, and checks its keys.
func (e *expander) merge(m *yaml.Node) error {
	var inherited, own []*yaml.Node
	for pair := range slices.Chunk(m.Content, 2) {
		if pair[0].Tag != mergeTag {
			own = append(own, pair...)
			continue
		}
		sources := pair[1:]
		if pair[1].Kind == yaml.SequenceNode {
			sources = pair[1].Content
		}
		for _, source := range slices.Backward(sources) { // the first listed wins
			if source.Kind != yaml.MappingNode {
				return errorAt(pair[0].Line, "<< can only merge maps; give it a map or a list of maps")
			}
			inherited = append(inherited, source.Content...)
		}
	}

	m.Content = nil
	position := map[string]int{}
	ownLine := map[string]int{}
	all := append(inherited, own...)
	for i := 0; i < len(all); i += 2 {
		key, value := all[i], all[i+1]
		if key.Kind != yaml.ScalarNode {
			return errorAt(key.Line, "a list or map is used as a key; if this is a template such as {{ name }}, fill it in or quote it")
		}
		name := keyText(key)
		at, seen := position[name]
		if line := ownLine[name]; line != 0 && fingerprint(m.Content[at+1]) != fingerprint(value) {
			e.repeats = append(e.repeats, &lineError{key.Line,
				fmt.Errorf("%s already has another value, on line %d", brief(key.Value), line)})
		}
		if i >= len(inherited) {
			ownLine[name] = key.Line
		}
		if seen {
			m.Content[at+1] = value
		} else {
			position[name] = len(m.Content)
			m.Content = append(m.Content, key, value)
		}
	}
	return nil
}

// falseSpace returns what looks like a space where YAML needs one, or "". Text pasted
// from a web page has no-break spaces, which YAML takes for part of a key or a
// value, so that nesting or a number is silently lost.
func falseSpace(text string) string {
	for _, space := range []string{"\u00a0", "\u200b", "\u202f", "\u3000", "\ufeff"} {
		if strings.HasPrefix(text, space) || strings.HasSuffix(text, space) ||
			strings.HasPrefix(text, "-"+space) || strings.Contains(text, ":"+space) {
			return space
		}
	}
	return ""
}
