// Reading YAML as PyYAML does, and finding the line of a mistake.

package config

import (
	"errors"
	"io"
	"regexp"
	"sort"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

func (d *document) parseYAML() error {
	d.format, d.tree, d.spans = formatYAML, nil, nil
	docs, err := documents(d.text)
	if err != nil {
		// YAML forbids a tab even on a line that holds nothing else.
		d.text = regexp.MustCompile(`(?m)^[ \t]+$`).ReplaceAllString(d.text, "")
		docs, err = documents(d.text)
	}
	switch {
	case err != nil:
		return locate(d.text)
	case len(docs) == 0:
		return nil
	case len(docs) > 1:
		return errorAt(docs[1].Line, "a second document starts here; keep one to a file")
	}
	if err := splitColons(docs[0], false); err != nil {
		return err
	}
	d.tree, d.spans = docs[0], yamlSpans(d.text, docs[0])
	return nil
}

// splitColons reads {a:, b: 1} as PyYAML does, where a is null. The library takes
// the colon for part of the name.
func splitColons(n *yaml.Node, inBrackets bool) error {
	inBrackets = inBrackets || n.Style&yaml.FlowStyle != 0
	for i, child := range n.Content {
		if err := splitColons(child, inBrackets); err != nil {
			return err
		}
		name, colon := strings.CutSuffix(child.Value, ":")
		isKey := n.Kind == yaml.MappingNode && i%2 == 0
		switch {
		case !inBrackets || !colon || child.Kind != yaml.ScalarNode || child.Style&^yaml.TaggedStyle != 0:
		case isKey && (child.Line == n.Line && child.Column == n.Column || !endsAt(child, n.Content[i+1])): // [a:: ] and {a:: 1}
		case isKey:
			child.Value = strings.TrimSpace(name)
		case n.Kind == yaml.SequenceNode:
			key := *child
			key.Value = strings.TrimSpace(name)
			*child = yaml.Node{Kind: yaml.MappingNode, Tag: mapTag, Line: key.Line, Column: key.Column,
				Content: []*yaml.Node{&key, scalar(nullTag, "")}}
		default:
			return errorAt(child.Line, brief(child.Value)+" ends in a colon; put it in quotes")
		}
	}
	return nil
}

// endsAt is true if no second colon comes between a key and its value.
func endsAt(key, value *yaml.Node) bool {
	prefixed := key.Anchor != "" || key.Style != 0 // its column is then the prefix's
	return value.Tag == nullTag && value.Value == "" && (prefixed || value.Column == key.Column+utf8.RuneCountInString(key.Value))
}

// documents returns the first two documents that are not empty.
func documents(text string) ([]*yaml.Node, error) {
	var docs []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); len(docs) < 2; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if n := doc.Content[0]; n.Tag != nullTag {
			docs = append(docs, n)
		}
	}
	return docs, nil
}

// locate finds the line of a syntax error. The library names the line where
// the enclosing map began, or one off, or none; the first line at which the
// text fails in the same way is the one to look at.
func locate(text string) error {
	failure := func(text string) string {
		// On its line 0 the library reports a position that moves with the cut.
		if _, err := documents("\n" + text); err != nil {
			return err.Error()
		}
		return ""
	}
	whole, lines := failure(text), strings.SplitAfter(text, "\n")
	at := sort.Search(len(lines)-1, func(i int) bool { return failure(strings.Join(lines[:i+1], "")) == whole })

	problem := strings.TrimPrefix(whole, "yaml: ")
	if strings.HasPrefix(problem, "line ") {
		_, problem, _ = strings.Cut(problem, ": ")
	}
	if strings.HasPrefix(strings.TrimLeft(lines[at], " "), "\t") {
		return errorAt(at+1, brief(problem)+"; indent with spaces, not tabs")
	}
	for i, line := range lines[:at+1] {
		if space := falseSpace(line); space != "" {
			return aboutLine(errorAt(at+1, brief(problem)), i+1, space)
		}
	}
	return errorAt(at+1, brief(problem)+"; check the indentation, quotes and brackets")
}
