// Following a path through a tree, and through its aliases and merge keys.

package config

import (
	"fmt"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// A lack is the error of a path whose step at is not among the keys of a map.
type lack struct {
	path    path
	at      int
	mapping *yaml.Node
}

func (l *lack) Error() string { return "has no key " + brief(l.path[:l.at+1].String()) }

// An index finds a key of a map in constant time. It learns each map on first use.
type index map[*yaml.Node]*entries

type entries struct {
	at     map[string]int // in Content, of the last key of that name
	merged []*yaml.Node   // the maps that << names; the first that has a key wins
}

func (x index) of(mapping *yaml.Node) *entries {
	if known := x[mapping]; known != nil {
		return known
	}
	e := &entries{at: map[string]int{}}
	for i := len(mapping.Content) - 2; i >= 0; i -= 2 {
		key, value := target(mapping.Content[i]), mapping.Content[i+1]
		switch _, later := e.at[key.Value]; {
		case key.Tag == mergeTag && target(value).Kind == yaml.SequenceNode:
			e.merged = append(e.merged, target(value).Content...)
		case key.Tag == mergeTag:
			e.merged = append(e.merged, value)
		case !later:
			e.at[key.Value] = i
		}
	}
	x[mapping] = e
	return e
}

// entry returns nil if the map has no such key. own is false of one that << brings.
func (x index) entry(mapping *yaml.Node, name string) (key, value *yaml.Node, own bool) {
	e := x.of(mapping)
	if i, found := e.at[name]; found {
		return mapping.Content[i], mapping.Content[i+1], true
	}
	for _, merged := range e.merged {
		merged = target(merged)
		if merged.Kind != yaml.MappingNode { // an override has replaced it
			continue
		}
		key, value, _ = x.entry(merged, name)
		if key != nil {
			break
		}
	}
	return key, value, false
}

func (x index) add(mapping, key, value *yaml.Node) {
	x.of(mapping).at[key.Value] = len(mapping.Content)
	mapping.Content = append(mapping.Content, key, value)
}

// find returns the node that p names.
func (x index) find(node *yaml.Node, p path) (_ *yaml.Node, err error) {
	for i := range p {
		if node, err = x.step(target(node), p, i); err != nil {
			return nil, err
		}
	}
	return node, nil
}

// has is true if p names a node.
func (x index) has(node *yaml.Node, p path) bool {
	_, err := x.find(node, p)
	return err == nil
}

// step goes from the node of p[:i] to the next.
func (x index) step(node *yaml.Node, p path, i int) (*yaml.Node, error) {
	switch node.Kind {
	case yaml.MappingNode:
		if _, value, _ := x.entry(node, p[i]); value != nil {
			return value, nil
		}
		return nil, &lack{p, i, node}
	case yaml.SequenceNode:
		size := len(node.Content)
		k, err := strconv.Atoi(p[i])
		if size == 0 {
			return nil, fmt.Errorf("%s is an empty list; replace it whole", p[:i])
		} else if err != nil || k >= size || k < -size {
			return nil, fmt.Errorf("%s is a list of %d; use an index from 0 to %d", p[:i], size, size-1)
		}
		return node.Content[(k+size)%size], nil // -1 is the last, as in Python
	}
	return nil, fmt.Errorf("%s is neither a map nor a list; replace it whole", p[:i])
}
