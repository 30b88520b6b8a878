// Comparing trees by what they mean, whatever their layout, spelling and order of keys.

package config

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"
)

type digest [sha256.Size]byte

// digests remembers the digests of lists and maps, so that none is worked out twice. The trees must not change.
type digests map[*yaml.Node]digest

func fingerprint(n *yaml.Node) digest { return digests{}.of(n) }

func (known digests) of(n *yaml.Node) digest {
	if n.Kind == yaml.ScalarNode {
		text := Text(n)
		if n.Tag == floatTag {
			value, _ := strconv.ParseFloat(text, 64) // 1e-4 is 0.0001
			text = fmt.Sprint(value)
		}
		return sha256.Sum256([]byte(n.Tag + " " + text))
	}
	if sum, ok := known[n]; ok {
		return sum
	}
	var parts [][]byte
	for i, child := range n.Content {
		if n.Kind == yaml.SequenceNode {
			sum := known.of(child)
			parts = append(parts, sum[:])
		} else if i%2 == 1 {
			sum := known.of(child)
			parts = append(parts, strconv.AppendQuote(sum[:], keyText(n.Content[i-1])))
		}
	}
	if n.Kind == yaml.MappingNode {
		slices.SortFunc(parts, bytes.Compare)
	}
	known[n] = sha256.Sum256(append([]byte(n.Tag+"\n"), bytes.Join(parts, nil)...))
	return known[n]
}

// Change is a value that the overrides have changed, directly or through an alias. Old and New are
// JSON, and Old is "" for a key that was added. Its JSON form is that of --dry-run.
type Change struct {
	Path string `json:"path"`
	Old  string `json:"old"`
	New  string `json:"new"`
}

// Changes lists them in the file's order.
func (r *Result) Changes() []Change {
	if !r.Changed {
		return nil
	}
	c := comparison{digests: digests{}, index: index{}}
	c.compare(nil, r.before, r.after)
	return c.changes
}

type comparison struct {
	digests digests
	index   index
	changes []Change
}

func (c *comparison) compare(p path, before, after *yaml.Node) {
	switch {
	case before == nil:
		c.changes = append(c.changes, Change{p.String(), "", string(appendJSON(nil, after))})
	case c.digests.of(before) == c.digests.of(after):
	case before.Kind == yaml.MappingNode && after.Kind == yaml.MappingNode && c.keepsKeys(before, after):
		for pair := range slices.Chunk(after.Content, 2) {
			_, old, _ := c.index.entry(before, pair[0].Value)
			c.compare(append(slices.Clip(p), pair[0].Value), old, pair[1])
		}
	case before.Kind == yaml.SequenceNode && after.Kind == yaml.SequenceNode && len(before.Content) == len(after.Content):
		for i, item := range after.Content {
			c.compare(append(slices.Clip(p), strconv.Itoa(i)), before.Content[i], item)
		}
	default:
		c.changes = append(c.changes, Change{p.String(), string(appendJSON(nil, before)), string(appendJSON(nil, after))})
	}
}

func (c *comparison) keepsKeys(before, after *yaml.Node) bool {
	for pair := range slices.Chunk(before.Content, 2) {
		if !c.index.has(after, path{pair[0].Value}) {
			return false
		}
	}
	return true
}
