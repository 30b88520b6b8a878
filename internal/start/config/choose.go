// Which file is the config: that of --config, or else the one among the trainer's arguments
// that has the overrides' keys. If a second file has one of them too, the trainer may merge the
// two, and the old value may win. That is refused.

package config

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rankshim/rankshim/internal/sys/words"
)

// A candidate is a file that may be the config.
type candidate struct {
	name    string
	doc     *document
	problem error // why there is no doc
	// Of a file that cannot be parsed: its words, each true if it is used as a key.
	words map[string]bool
}

// open returns the config, or nil if the overrides need none. It sets File.
func (r *Request) open() (*document, error) {
	if r.File != "" {
		doc, err := load(r.File)
		if err != nil {
			return nil, err
		}
		return doc, r.checkJoinedFlags(candidate{name: r.File, doc: doc})
	}
	r.found = true
	edits := slices.DeleteFunc(slices.Concat(r.Edits, r.sweep), func(e Edit) bool { return e.Kind == Env })
	if len(edits) == 0 && len(r.Joined) == 0 {
		return nil, nil
	}
	files, absent := configsAmong(r.Args)
	var candidates []candidate
	for _, file := range files {
		c := r.readCandidate(file, edits)
		if err := r.checkJoinedFlags(c); err != nil {
			return nil, err
		}
		candidates = append(candidates, c)
	}
	chosen, err := choose(candidates, edits)
	if first := slices.IndexFunc(edits, Edit.needsFile); err == nil && chosen == nil && first >= 0 {
		chosen, err = r.fallBack(candidates, absent, edits[first])
	}
	if err != nil || chosen == nil {
		return nil, err
	}
	r.File = chosen.name
	return chosen.doc, nil
}

// readCandidate does not parse what may well be data, unless it mentions a name that is looked for.
func (r *Request) readCandidate(file string, edits []Edit) candidate {
	data, err := readFile(file)
	c := candidate{name: file, problem: err}
	text := strings.ReplaceAll(string(data), "\x00", "") // enough to find a name in UTF-16
	words := wordsOf(text)
	matters := func(e Edit) bool { return e.needsFile() || words[e.path()[0]] }
	hides := func(f JoinedFlag) bool { return words[f.Name] }
	if !slices.ContainsFunc(edits, matters) && !slices.ContainsFunc(r.Joined, hides) {
		return c
	}
	if err == nil {
		c.doc, c.problem = parseFile(file, data)
	}
	if c.problem != nil && !isData(file, data, c.problem) {
		c.words = words
	}
	return c
}

// isData finds a list of records, and JSON with one record on each line.
func isData(file string, data []byte, problem error) bool {
	if errors.Is(problem, errNotAMap) {
		return true
	}
	first, rest, _ := bytes.Cut(bytes.TrimSpace(data), []byte("\n"))
	isList := bytes.HasPrefix(first, []byte("- ")) ||
		bytes.HasPrefix(first, []byte("[")) && !strings.HasSuffix(strings.ToLower(file), ".toml")
	return isList || bytes.HasSuffix(bytes.TrimSpace(first), []byte("}")) && bytes.HasPrefix(rest, []byte("{"))
}

// wordsOf maps each name in a text to whether a : or = follows it somewhere.
func wordsOf(text string) map[string]bool {
	isPart := func(r rune) bool { return isNamePart(r) || r == '-' }
	words := map[string]bool{}
	for {
		text = strings.TrimLeftFunc(text, func(r rune) bool { return !isPart(r) })
		rest := strings.TrimLeftFunc(text, isPart)
		word := text[:len(text)-len(rest)]
		if word == "" {
			return words
		}
		text = strings.TrimLeft(rest, `'" `+"\t")
		words[word] = words[word] || strings.HasPrefix(text, ":") || strings.HasPrefix(text, "=")
	}
}

// mentions is for a file that cannot be parsed. A position in a list is no name.
func (c candidate) mentions(p path) bool {
	names := slices.DeleteFunc(slices.Clone(p), func(step string) bool { return plainTag(step) == intTag })
	for _, name := range names {
		if _, found := c.words[name]; !found {
			return false
		}
	}
	return len(names) > 0 && c.words[names[len(names)-1]]
}

func (c candidate) has(p path) bool { return c.doc != nil && c.doc.index.has(c.doc.values, p) }

// choose returns the one file that has keys of the edits, or nil if none has.
func choose(candidates []candidate, edits []Edit) (chosen *candidate, _ error) {
	const cure = "; name the one to change with --config FILE"
	var first Edit // that the chosen file has
	for _, edit := range edits {
		p := edit.path()
		var owner *candidate
		for i, c := range candidates {
			switch {
			case c.mentions(p) && edit.isPlain():
				return nil, fmt.Errorf("%s: %s may have that key, but cannot be read (%w); correct it, or use --env for a variable",
					edit.spelling(), c.name, c.problem)
			case c.mentions(p) && len(candidates) == 1:
				return nil, fmt.Errorf("%s: %w", edit.spelling(), c.problem)
			case c.mentions(p):
				return nil, fmt.Errorf("%s: %s may have that key, but cannot be read (%w); correct it, or%s",
					edit.spelling(), c.name, c.problem, cure[1:])
			case !c.has(p):
			case owner != nil:
				return nil, fmt.Errorf("%s: both %s and %s have that key, and the trainer may take either%s",
					edit.spelling(), owner.name, c.name, cure)
			default:
				owner = &candidates[i]
			}
		}
		if chosen == nil {
			chosen, first = owner, edit
		} else if owner != nil && owner != chosen {
			return nil, fmt.Errorf("%s is for %s, but %s is for %s; "+
				"one rankshim changes one file, so put a second rankshim before the trainer",
				first.spelling(), chosen.name, edit.spelling(), owner.name)
		}
	}
	return chosen, nil
}

// fallBack is for an edit whose key no file has. It may add the key, or else is a slip.
func (r *Request) fallBack(candidates []candidate, absent []string, edit Edit) (*candidate, error) {
	configs := slices.DeleteFunc(slices.Clone(candidates), func(c candidate) bool { return c.doc == nil })
	withSection := slices.DeleteFunc(slices.Clone(configs), func(c candidate) bool { return !c.has(edit.path()[:1]) })
	unknown := &UnknownKey{Edit: edit}
	switch {
	case len(candidates) == 1:
		return &candidates[0], candidates[0].problem
	case len(withSection) == 1:
		return &withSection[0], nil
	case len(configs) == 1 && edit.adds():
		return &configs[0], nil
	case len(configs) > 1 && edit.adds():
		return nil, fmt.Errorf("%s: the key could be added to %s or to %s; name one with --config FILE",
			edit.spelling(), configs[0].name, configs[1].name)
	case len(candidates) > 0:
		unknown.text = "no file among the command's arguments has the key:"
		for _, c := range candidates {
			err := c.problem
			if err == nil {
				trial := newResolver(*r, c.doc, nil)
				trial.File = c.name
				err = trial.apply(edit, commandLine)
			}
			if key, ok := errors.AsType[*UnknownKey](err); ok && key.Hinted {
				unknown.Hinted = true
			}
			unknown.text += "\n  " + words.Explain(err)
		}
	case len(absent) > 0:
		unknown.text = fmt.Sprintf("%s: there is no config to change, since the command's %s is no file here; "+
			"correct that, or name the config with --config FILE",
			edit.spelling(), strings.Join(absent, " or "))
	default:
		unknown.text = edit.spelling() + ": there is no config to change, since no argument of the command is a YAML, JSON or TOML file; " +
			"name one with --config FILE, use --env for a variable, or put the trainer's own flags after its command"
	}
	return nil, unknown
}
