// What to say of a key that the file lacks.

package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/rankshim/rankshim/internal/sys/words"
)

// UnknownKey is the error of an override whose key is in no config. It may be a misspelt flag.
type UnknownKey struct {
	Edit
	Hinted bool // the text names a key that is near
	text   string
}

func (u *UnknownKey) Error() string { return u.text }

func (r *resolver) explain(edit Edit, l *lack) error {
	_, rest, _ := parsePath(edit.Text)
	if strings.HasSuffix(edit.Text, ":"+rest) {
		rest = ":" + rest
	}
	u := &UnknownKey{Edit: edit}
	hint := l.keys() + "."
	for _, p := range l.path.near(r.doc.values) {
		meant := Edit{edit.Kind, p.String() + rest}
		if len(p) == 1 && isFlag(p[0], r.Flags) {
			meant.Kind = Set
		}
		u.Hinted = r.fits(p, rest)
		if u.Hinted {
			hint = "did you mean " + meant.typed() + "?"
			break
		}
	}
	u.text = fmt.Sprintf("%s: %s %v; %s To add the key, write %s", edit.spelling(), r.File, l, hint, Edit{Set, "+" + edit.Text}.typed())
	if edit.isPlain() {
		u.text += "; for a plain variable, use --env"
	}
	return u
}

// fits is true if a key would take a value, which is given with its = or :=.
func (r *resolver) fits(p path, value string) bool {
	old, err := r.doc.index.find(r.doc.values, p)
	if text, keepsType := strings.CutPrefix(value, "="); err == nil && keepsType && r.placeholders(text) == nil {
		_, err = convert(text, old)
	}
	return err == nil
}

// typed is the edit as a shell takes it.
func (e Edit) typed() string {
	if e.Kind == Key {
		return words.Quote("--" + e.Text)
	}
	return e.flag() + words.Quote(e.Text)
}

func (l *lack) keys() string {
	var keys []string
	for pair := range slices.Chunk(l.mapping.Content, 2) {
		keys = append(keys, target(pair[0]).Value)
	}
	if keys == nil {
		return "that map is empty"
	}
	return "the keys there are " + brief(strings.Join(keys, ", "))
}

// near lists the paths that p may stand for, the likeliest first.
func (p path) near(root *yaml.Node) (found []path) {
	all, typed, last := allPaths(root, nil), strings.Join(p, "."), p[len(p)-1]
	isNear := func(a, b string) bool { return a == b || words.Nearest(a, []string{b}) != "" }
	for _, like := range []func(q path) bool{
		func(q path) bool { return words.Alike(typed, strings.Join(q, ".")) }, // a key with a dot, or another case
		func(q path) bool { return words.Alike(last, q[len(q)-1]) && slices.EqualFunc(p, q, isNear) },
		func(q path) bool { return words.Alike(last, q[len(q)-1]) }, // in another section
		func(q path) bool { return slices.EqualFunc(p, q, isNear) },
		func(q path) bool { return isNear(last, q[len(q)-1]) },
	} {
		var class []path
		var names []string
		for _, q := range all {
			if like(q) {
				class, names = append(class, q), append(names, strings.Join(q, "."))
			}
		}
		if best := slices.Index(names, words.Nearest(typed, names)); best > 0 {
			class[0], class[best] = class[best], class[0]
		}
		found = append(found, class...)
	}
	return found
}

func allPaths(n *yaml.Node, above path) (all []path) {
	for i, child := range n.Content {
		step := strconv.Itoa(i)
		if n.Kind == yaml.MappingNode && i%2 == 0 {
			continue
		} else if n.Kind == yaml.MappingNode {
			step = n.Content[i-1].Value
		}
		p := append(slices.Clip(above), step)
		all = append(append(all, p), allPaths(child, p)...)
	}
	return all
}
