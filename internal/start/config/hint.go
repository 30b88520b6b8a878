// What to say of a key that the file lacks. Each hint is tried on a copy of the
// config first, so that it does not lead to another error.

package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/rankshim/rankshim/internal/sys/words"
)

// maxTrials bounds the hints that are tried.
const maxTrials = 20

// UnknownKey is the error of an override whose key is in no config. It may be a misspelt flag.
type UnknownKey struct {
	Edit
	Hinted bool // the text names a key that is near
	text   string
}

func (u *UnknownKey) Error() string { return u.text }

func (r *resolver) explain(edit Edit, source string, l *lack) error {
	_, rest, _ := parsePath(edit.Text)
	if strings.HasSuffix(edit.Text, ":"+rest) {
		rest = ":" + rest
	}
	u := &UnknownKey{Edit: edit, text: fmt.Sprintf("%s: %s %v; ", edit.spelling(), r.File, l)}
	hint := l.keys() + "."
	for _, p := range l.path.near(r.root) {
		meant := Edit{edit.Kind, p.String() + rest}
		if len(p) == 1 && isFlag(p[0], r.Flags) {
			meant.Kind = Set
		}
		if u.Hinted = r.accepts(meant, source); u.Hinted {
			hint = "did you mean " + meant.typed() + "?"
			break
		}
	}
	u.text += hint
	if added := (Edit{Set, "+" + edit.Text}); r.accepts(added, source) {
		u.text += " To add the key, write " + added.typed()
	}
	if edit.isPlain() {
		u.text += "; for a plain variable, use --env"
	}
	return u
}

// typed is the edit as a shell takes it.
func (e Edit) typed() string {
	if e.Kind == Key {
		return words.Quote("--" + e.Text)
	}
	return e.flag() + words.Quote(e.Text)
}

func (r *resolver) accepts(edit Edit, source string) bool {
	if r.trial {
		return false
	}
	trial := &resolver{Request: r.Request, document: document{root: clone(r.root), format: r.format}, found: r.found, trial: true, first: map[*yaml.Node]yaml.Node{}}
	if source == sweepVariable {
		trial.Locks = slices.DeleteFunc(slices.Clone(r.Locks), func(name string) bool { _, err := trial.newLock(name); return err != nil })
		return trial.applySweep([]Edit{edit}) == nil
	}
	return trial.apply(edit, source) == nil
}

func clone(n *yaml.Node) *yaml.Node {
	out := *n
	out.Content = nil
	for _, child := range n.Content {
		out.Content = append(out.Content, clone(child))
	}
	return &out
}

func (l *lack) keys() string {
	var keys []string
	for pair := range slices.Chunk(l.mapping.Content, 2) {
		keys = append(keys, pair[0].Value)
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
	return found[:min(len(found), maxTrials)]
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
