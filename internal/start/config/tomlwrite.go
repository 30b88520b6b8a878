// Writing changed values into TOML. A new list or map is written in brackets, on its key's line.

package config

import (
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

type tomlWriter struct {
	*document
	splices []splice
	headers []splice // new ones, which must follow any other new line at their place
}

func (d *document) tomlSplices() []splice {
	w := tomlWriter{document: d}
	w.section(d.tree, "")
	return append(w.splices, w.headers...)
}

// section writes the changes below a table that has a header, or could have one.
func (w *tomlWriter) section(table *yaml.Node, header string) {
	lines := strings.Join(w.entries(table, header, ""), "")
	switch t := w.tables[table]; {
	case lines == "":
	case t.madeBy == byLongHeader:
		w.headers = append(w.headers, insertion(t.header.start, "["+strings.TrimSuffix(header, ".")+"]\n"+lines))
	case t.end > 0 && w.text[t.end-1] != '\n':
		w.splices = append(w.splices, insertion(t.end, "\n"+lines))
	default:
		w.splices = append(w.splices, insertion(t.end, lines))
	}
}

// entries writes the changes to a table's entries, and returns the lines that its section must gain.
// header is the section's name, and prefix the dotted key from there to the table. Both end in a dot.
func (w *tomlWriter) entries(table *yaml.Node, header, prefix string) (lines []string) {
	for pair := range slices.Chunk(table.Content, 2) {
		key, value := pair[0], pair[1]
		if key.Line != 0 && !w.touched[value] {
			continue
		}
		name := prefix + tomlKey(key)
		switch {
		case key.Line != 0 && w.tables[value] == nil:
			w.value(value)
		case w.is(value, byHeader) && value.Kind == yaml.MappingNode, w.is(value, byLongHeader) && !w.isReplaced(value):
			w.removeOld(value)
			w.section(value, header+name+".")
		case key.Line == 0 || w.isReplaced(value):
			w.remove(value)
			lines = append(lines, name+" = "+w.inline(value)+"\n")
		case w.is(value, byDottedKey):
			lines = append(lines, w.entries(value, header, name+".")...)
		default: // a list of tables
			for _, item := range value.Content {
				if w.touched[item] && item.Kind == yaml.MappingNode {
					w.removeOld(item)
					w.section(item, header+name+".")
				}
			}
		}
	}
	return lines
}

// removeOld deletes the lines of what a table held before it was replaced.
func (w *tomlWriter) removeOld(table *yaml.Node) {
	for _, child := range w.replaced[table] {
		w.remove(child)
	}
}

// remove deletes the lines of a key, or of a table and all that is in it.
func (w *tomlWriter) remove(n *yaml.Node) {
	if w.is(n, byHeader) {
		w.splices = append(w.splices, splice{span: w.tables[n].header})
	}
	if w.tables[n] == nil {
		if at, inText := w.spans[n]; inText { // a value's span is within its key's
			w.splices = append(w.splices, splice{span: at})
		}
		return
	}
	w.removeOld(n)
	if !w.isReplaced(n) {
		for _, child := range n.Content {
			w.remove(child)
		}
	}
}

// value writes the changes to what stands after an =.
func (w *tomlWriter) value(n *yaml.Node) {
	unplaced := func(child *yaml.Node) bool { return child.Line == 0 || w.touched[child] && w.tables[child] != nil }
	switch {
	case !w.touched[n]:
	case w.isReplaced(n) || slices.ContainsFunc(n.Content, unplaced):
		w.splices = append(w.splices, splice{w.spans[n], w.inline(n)})
	default:
		for _, child := range n.Content {
			w.value(child)
		}
	}
}

// inline writes a value on one line, but keeps the text of each part that has not changed.
func (w *tomlWriter) inline(n *yaml.Node) string {
	if at, inText := w.spans[n]; inText && !w.touched[n] {
		return w.text[at.start:at.end]
	}
	var items []string
	switch {
	case n.Kind == yaml.SequenceNode:
		for _, item := range n.Content {
			items = append(items, w.inline(item))
		}
		return "[" + strings.Join(items, ", ") + "]"
	case n.Kind == yaml.MappingNode:
		for pair := range slices.Chunk(n.Content, 2) {
			items = append(items, tomlKey(pair[0])+" = "+w.inline(pair[1]))
		}
		return "{" + strings.Join(items, ", ") + "}"
	case n.Tag == strTag:
		return string(appendJSONString(nil, n.Value)) // JSON's escapes are TOML's too
	}
	return Text(n)
}

func tomlKey(key *yaml.Node) string {
	name := keyText(key)
	if name != "" && strings.Trim(name, letters+"0123456789_-") == "" {
		return name
	}
	return string(appendJSONString(nil, name))
}

func convertTOMLTime(word string) (*yaml.Node, error) {
	root, err := readTOML("value = " + strings.Trim(word, `'"`))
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
		if _, err := readTOML("value = " + Text(n)); err != nil {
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
