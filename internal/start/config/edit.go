// One override, and what it does to the file's tree and to the variables.

package config

import (
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Kind tells which flag an Edit came from.
type Kind int

const (
	Key Kind = iota // LR=1e-4 or optim.lr=1: the argument less its leading --
	Set             // a.b[0].c=value, or +a.new=value
	Env             // NAME=value
)

// Edit is one override as the user typed it.
type Edit struct {
	Kind Kind
	Text string
}

// IsKey reports whether an argument that is no flag is an override. One in upper
// case is even without a value, which Resolve then explains.
func IsKey(arg string) bool {
	text, ok := strings.CutPrefix(arg, "--")
	return ok && (strings.Index(text, "=") > 0 || isUpperCase(text))
}

// isUpperCase looks at the first name of a path.
func isUpperCase(text string) bool {
	name := text[:strings.IndexAny(text+"=", "=[.")]
	return name != "" && 'A' <= name[0] && name[0] <= 'Z' && name == strings.ToUpper(name)
}

// isPlain is true of --KEY=value, which with no config is a variable.
func (e Edit) isPlain() bool {
	name, _, _ := strings.Cut(e.Text, "=")
	return e.Kind == Key && isUpperCase(name) && !strings.ContainsAny(name, "[.")
}

// MayBeFlag is true of a --name=value that is not in upper case.
func (e Edit) MayBeFlag() bool { return e.Kind == Key && !isUpperCase(e.Text) }

func (e Edit) needsFile() bool { return e.Kind != Env && !e.isPlain() }

func (e Edit) flag() string { return [...]string{Key: "--", Set: "--set ", Env: "--env "}[e.Kind] }

// spelling is the edit as it was on the command line, for messages.
func (e Edit) spelling() string { return e.flag() + brief(e.Text) }

func (r *resolver) apply(edit Edit, source string) error {
	var err error
	if edit.Kind == Env {
		err = r.setVariable(edit.Text, source)
	} else {
		err = r.setKey(edit, source)
	}
	if lack, ok := errors.AsType[*lack](err); ok {
		return r.explain(edit, source, lack)
	} else if err != nil {
		return fmt.Errorf("%s: %w", edit.spelling(), err)
	}
	r.applied = append(r.applied, Override{edit.flag() + edit.Text, source})
	return nil
}

func (r *resolver) setVariable(text, source string) error {
	name, value, ok := strings.Cut(text, "=")
	if !ok {
		return errors.New("no value; write it as NAME=value")
	}
	v := Var{Name: name, Value: value, Source: source, Overridden: true}
	if err := v.Check(); err != nil {
		return err
	}
	r.vars.set(v, nil)
	return nil
}

func (r *resolver) setKey(edit Edit, source string) error {
	typed := edit.Text
	// A key of the file that starts with + keeps it.
	adds := edit.Kind == Set && strings.HasPrefix(typed, "+") && keyIndex(r.root, typed[:strings.IndexAny(typed+"=", "=[.")]) < 0
	if adds {
		typed = typed[1:]
	}
	p, rest, err := parsePath(typed)
	if err != nil {
		return err
	}
	ownType := r.cutColon(p, typed, rest)
	text, ok := strings.CutPrefix(strings.TrimPrefix(rest, ":"), "=")
	switch {
	case !ok:
		return fmt.Errorf("no value; write it as one word, %s=VALUE", edit.spelling())
	case edit.isPlain() && (r.root == nil || (r.found || isLaunchVariable(p[0])) && keyIndex(r.root, p[0]) < 0):
		if !isVariableName(p[0]) {
			return errors.New("a key holds only A-Z, 0-9 and _; use --env for other names")
		}
		return r.setVariable(p[0]+"="+text, source)
	case adds:
		r.grow(p)
	}
	node, err := p.find(r.root)
	if err != nil {
		return err
	}
	if _, ok := r.first[node]; !ok {
		r.first[node] = *node
	}
	old := r.first[node]
	if len(p) == 1 && isDeviceList(p[0]) && old.Tag == intTag {
		old.Tag = strTag // the file's 0 is a list of one, which 0,1 may replace
	}
	if ownType || isPlaceholder(&old) {
		old = *scalar(nullTag, "null")
	}
	value, err := r.newValue(edit, text, &old)
	if err != nil {
		return err
	}
	if ownType {
		r.first[node] = *value
	}
	*node = *value
	top := keyIndex(r.root, p[0])
	r.exportKey(r.root.Content[top], r.root.Content[top+1], source, true)
	r.unexported = r.unexported || !isVariableName(p[0])
	return nil
}

// grow gives the tree the keys of p that it lacks, each with a null, which has no type.
func (r *resolver) grow(p path) {
	node := r.root
	for i, step := range p {
		key := scalar(strTag, step)
		numbered := plainTag(step) == intTag
		if numbered && r.format == formatYAML {
			key.Tag = intTag
		}
		if node.Tag == nullTag && !numbered { // [0] would ask for a list
			*node = yaml.Node{Kind: yaml.MappingNode, Tag: mapTag}
		}
		if node.Kind == yaml.MappingNode && keyIndex(node, step) < 0 {
			node.Content = append(node.Content, key, scalar(nullTag, "null"))
		}
		if node, _ = p[:i+1].find(r.root); node == nil {
			return
		}
	}
}

// cutColon reports whether the override has := for =, and takes the colon off the
// path's last name. A key of the file that ends in a colon keeps it.
func (r *resolver) cutColon(p path, text, rest string) bool {
	last := &p[len(p)-1]
	if rest == "" || !strings.HasSuffix(strings.TrimSuffix(text, rest), ":") {
		return strings.HasPrefix(rest, ":=")
	}
	if r.root != nil {
		if _, err := p.find(r.root); err == nil {
			return false
		}
	}
	*last = strings.TrimSuffix(*last, ":")
	return true
}

func (r *resolver) newValue(edit Edit, text string, old *yaml.Node) (*yaml.Node, error) {
	value, err := convert(text, old)
	switch {
	case errors.As(err, new(mismatch)):
		retyped := Edit{edit.Kind, strings.TrimSuffix(edit.Text, "="+text) + ":=" + text}
		return nil, fmt.Errorf("%w; for a value of another type, write %s", err, retyped.spelling())
	case err != nil:
		return nil, err
	case old.Tag == nullTag && value.Tag == strTag && value.Style == 0 && looksLikeCode(text):
		r.notes = addRemark(r.notes, edit.spelling()+" gives a string, since nothing is evaluated; write the result, or put the value in quotes")
	}
	if r.format == formatTOML {
		err = checkTOML(value)
	}
	return value, err
}

func (r *resolver) exportKey(key, value *yaml.Node, source string, overridden bool) {
	if isVariableName(key.Value) {
		r.vars.set(Var{Name: key.Value, Source: source, Overridden: overridden}, value)
	}
}
