package config

// After a random override of a random file, everything else is as it was. The files
// are written here in many styles, and Python's readers are the judges.

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"
)

// An author writes a random file.
type author struct {
	*rapid.T
	anchors, maps []string // those that are complete, and those of them that name a map
	names         int
}

func (a *author) oneOf(choices ...string) string {
	return rapid.SampledFrom(choices).Draw(a.T, "choice")
}
func (a *author) count(least, most int) int { return rapid.IntRange(least, most).Draw(a.T, "count") }

func (a *author) name() string {
	a.names++
	return fmt.Sprint(a.oneOf("k", "é", "long_name"), a.names)
}

func (a *author) several(least int, separator string, one func() string) string {
	parts := make([]string, a.count(least, 3))
	for i := range parts {
		parts[i] = one()
	}
	return strings.Join(parts, separator)
}

func (a *author) comment() string { return a.oneOf("", "", "  ", " # why: [so]") }

// anchored may put an anchor before a value, or give an alias in its place.
func (a *author) anchored(isMap bool, value func() string) string {
	switch choice := a.count(0, 5); {
	case choice == 0 && a.anchors != nil:
		return " *" + a.oneOf(a.anchors...) + " "
	case choice > 1:
		return value()
	}
	a.names++
	anchor := fmt.Sprint("a", a.names)
	text := " &" + anchor + value()
	if a.anchors = append(a.anchors, anchor); isMap {
		a.maps = append(a.maps, anchor)
	}
	return text
}

func (a *author) flowYAML(depth int) string {
	switch a.count(0, 2*depth) {
	case 1:
		return a.anchored(false, func() string {
			return " [" + a.several(0, ",", func() string { return a.flowYAML(depth - 1) }) + "]"
		})
	case 2:
		return a.anchored(true, func() string {
			return " {" + a.several(0, ", ", func() string { return a.name() + ":" + a.flowYAML(depth-1) }) + " }"
		})
	}
	return a.anchored(false, func() string {
		return " " + a.oneOf("1", "010", "1e5", "0.5", "no", "~", "two words", `'it''s'`, `"a\"]"`, "!!str 7", "2024-01-31", "é😀")
	})
}

// blockYAML starts after a colon or a dash, and ends before a line feed.
func (a *author) blockYAML(depth int, indent string) string {
	inner := indent + a.oneOf(" ", "  ", "    ")
	switch a.count(0, 2+2*min(depth, 1)) {
	case 0:
		return a.flowYAML(depth) + a.comment()
	case 1:
		return a.anchored(false, func() string { return a.oneOf(" (3, 3)", " a, b", "", " !!null") + a.comment() })
	case 2:
		return strings.ReplaceAll(a.oneOf(" one\ntwo", " |\n# text\nmore", " >- # why\nfolded", " |+\nkept\n", "\n5", " 'a\nb'"), "\n", "\n"+inner)
	case 3:
		return a.anchored(false, func() string {
			return a.comment() + a.several(1, "", func() string { return "\n" + inner + "-" + a.blockYAML(depth-1, inner) })
		})
	}
	return a.anchored(true, func() string { return a.comment() + a.entriesYAML(depth-1, inner) })
}

func (a *author) entriesYAML(depth int, indent string) (text string) {
	if a.maps != nil && a.count(0, 2) == 0 {
		text = "\n" + indent + "<<: *" + a.oneOf(a.maps...)
	}
	return text + a.several(1, "", func() string {
		key := a.oneOf("", "", "\n# above") + "\n" + indent + a.name() + ":"
		if depth > 0 && a.count(0, 6) == 0 { // a list may start in its key's column
			return key + a.comment() + "\n" + indent + "-" + a.blockYAML(depth-1, indent)
		}
		return key + a.blockYAML(depth, indent)
	})
}

func (a *author) json(depth int) string {
	space := a.oneOf("", " ", "\n\t")
	switch a.count(0, 2*min(depth, 1)) {
	case 1:
		return "[" + a.several(0, ","+space, func() string { return a.json(depth - 1) }) + space + "]"
	case 2:
		return a.jsonMap(0, depth, space)
	}
	return a.oneOf("1", "1E5", "-0.50", "null", "true", `"a\"}"`, `"\u00e9"`, "NaN")
}

func (a *author) jsonMap(least, depth int, space string) string {
	return "{" + space + a.several(least, ","+space, func() string { return `"` + a.name() + `":` + space + a.json(depth-1) }) + "}"
}

func (a *author) tomlName() string { return `"` + a.name() + `"` }

func (a *author) tomlPair(depth int) string {
	return a.oneOf("", "", "dotted.") + a.tomlName() + a.oneOf("=", " = ") + a.tomlValue(depth)
}

func (a *author) tomlValue(depth int) string {
	switch a.count(0, 2*depth) {
	case 1:
		return "[" + a.several(0, a.oneOf(",", ", # why\n"), func() string { return a.tomlValue(depth - 1) }) + " ]"
	case 2:
		return "{" + a.several(0, ", ", func() string { return a.tomlPair(depth - 1) }) + "}"
	}
	return a.oneOf("0x1F", "1e5", "true", `'C:\'`, `"a\"]#"`, "'''\n[x]\n'''", "1979-05-27 07:32:00", "-inf")
}

func (a *author) toml(depth int, above string) string {
	text := a.several(1, "", func() string { return a.tomlPair(2) + a.comment() + "\n" })
	for range a.count(0, depth) {
		name := above + a.oneOf("", a.tomlName()+".") + a.tomlName()
		if a.count(0, 2) > 0 {
			text += "\n[" + name + "]" + a.comment() + "\n" + a.toml(depth-1, name+".")
		} else {
			text += a.several(1, "", func() string { return "[[" + name + "]]\n" + a.toml(depth-1, name+".") })
		}
	}
	return text
}

// A trial is one override of one file, as the Python script gets it.
type trial struct {
	Format, Before, After, Value string
	Path                         path
}

// judge makes the change by hand. In YAML it does so in the composed graph, where an alias is the very node of
// its anchor. A place owns its node if the text first mentions the node there; any other gets a copy.
const judge = `
import copy, tomllib, hyperpyyaml
def slot(node, step):
    if isinstance(node, yaml.SequenceNode):
        return int(step), node.value[int(step)]
    return next(((i, v) for i, (k, v) in enumerate(node.value) if k.value == step), (None, None))
def owners(node, seen):
    for i, child in enumerate(node.value if isinstance(node, yaml.CollectionNode) else []):
        child = child[1] if isinstance(child, tuple) else child
        if id(child) not in seen:
            seen[id(child)] = id(node), i
            owners(child, seen)
    return seen
def inherited(node, step):
    _, source = slot(node, "<<")
    return source and (slot(source, step)[1] or inherited(source, step))
def edit_yaml(text, path, value):
    root = node = yaml.compose(text)
    owner = owners(root, {})
    for step in path:
        at, child = slot(node, step)
        if at is None:
            at, child = len(node.value), inherited(node, step) or yaml.compose("null")
            node.value.append((yaml.compose(step), child))
        if owner.get(id(child)) != (id(node), at):
            child = copy.copy(child)
            child.value = copy.copy(child.value)
            node.value[at] = child if isinstance(node, yaml.SequenceNode) else (node.value[at][0], child)
        node = child
    new = yaml.compose(value)
    node.__class__, node.__dict__ = new.__class__, new.__dict__
    return yaml.SafeLoader("").construct_document(root)
def edit(root, path, value):
    node = root
    steps = [int(step) if step.isdigit() else step for step in path]
    for step in steps[:-1]:
        node = node[step]
    node[steps[-1]] = value
    return root
def text(values): return json.dumps(values, sort_keys=True, default=repr)
def tuples(values):
    inner = values.values() if isinstance(values, dict) else values if isinstance(values, list) else []
    return isinstance(values, tuple) + sum(map(tuples, inner))
for t in json.load(open(sys.argv[1])):
    read = {"yaml": yaml.safe_load, "json": json.loads, "toml": tomllib.loads}[t["Format"]]
    if t["Format"] == "yaml":
        want = edit_yaml(t["Before"], t["Path"], t["Value"])
    else:
        want = edit(read(t["Before"]), t["Path"], json.loads(t["Value"]))
    assert text(read(t["After"])) == text(want), f"{t}\nwant {want}"
    if t["Format"] == "yaml" and "(3, 3)" in t["After"]:
        try:
            hyperpyyaml.load_hyperpyyaml(t["Before"])
        except Exception:  # it cannot read every style
            continue
        assert tuples(hyperpyyaml.load_hyperpyyaml(t["After"])) == text(want).count("(3, 3)"), t
`

func TestEverythingElseIsAsItWas(t *testing.T) {
	var trials []trial
	rapid.Check(t, func(t *rapid.T) {
		for range 5 {
			a := &author{T: t}
			trials = a.override(trials, "yaml", a.entriesYAML(3, "")+"\n")
			trials = a.override(trials, "json", a.jsonMap(1, 3, " "))
			trials = a.override(trials, "toml", a.toml(2, ""))
		}
	})
	data, _ := json.Marshal(trials)
	python(t, judge, save(t, "trials.json", string(data)))
}

// override replaces a random value, or adds a key to a random map.
func (a *author) override(trials []trial, format, text string) []trial {
	name := "a." + format
	doc, err := parseFile(name, []byte(text))
	if err != nil {
		a.Fatalf("%v in\n%s", err, text)
	}
	p := rapid.SampledFrom(allPaths(doc.values, nil)).Draw(a.T, "path")
	value := a.oneOf(`7`, `"no"`, `"a, b # c"`, `"x\ny"`, `[1, ["2"]]`, `{"p": {"q": 0.5}}`)
	if old, _ := doc.index.find(doc.values, p); old.Kind == yaml.MappingNode && a.count(0, 1) == 0 {
		p = append(p, "new")
	}
	result, err := newResolver(Request{File: name, Edits: []Edit{{Set, "+" + p.String() + ":=" + value}}}, doc, nil).resolve()
	switch {
	case err == nil:
	case strings.Contains(err.Error(), "holds an anchor"), strings.Contains(err.Error(), "can only merge maps"): // by hand, too, it would be no YAML
		return trials
	case format == "toml" && value[0] != '{' && plainTag(p[len(p)-1]) == intTag: // nor can one [[table]] become a number
		return trials
	case strings.Contains(text, "(3, 3)") && strings.Contains(err.Error(), "editor"): // nor can a tuple be written in brackets
		return trials
	default:
		a.Fatalf("%s: %v in\n%s", p, err, text)
	}
	if old, _ := doc.index.find(doc.values, p); format != "toml" && old != nil && old.Kind == yaml.ScalarNode && !strings.Contains(text, "*") {
		wantOnePlaceChanged(a.T, text, string(result.Content), len(old.Value)+len(value))
	}
	return append(trials, trial{format, text, string(result.Content), value, p})
}

// wantOnePlaceChanged allows for a value's quotes, anchor, tag and indentation.
func wantOnePlaceChanged(t *rapid.T, before, after string, size int) {
	old := before
	for old != "" && after != "" && old[0] == after[0] {
		old, after = old[1:], after[1:]
	}
	for old != "" && after != "" && old[len(old)-1] == after[len(after)-1] {
		old, after = old[:len(old)-1], after[:len(after)-1]
	}
	if changed := strings.Join(strings.Fields(old), ""); len(changed) > size+12 {
		t.Fatalf("%q became %q in\n%s", old, after, before)
	}
}
