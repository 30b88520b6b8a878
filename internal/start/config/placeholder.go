// Placeholders in overrides, as in --out={RANKSHIM_RUN_DIR}. Their values are known only just
// before an attempt, so until then such an override stands in the file as plain text.

package config

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/rankshim/rankshim/internal/start/environ"
)

// Values gives the placeholders that are the same for all ranks their values.
type Values map[string]string

// Fill returns the configuration of one attempt. An override with a resume placeholder
// applies only if that has a value. Plain variables keep their placeholders, for each rank to fill.
func (r *Result) Fill(values Values) (*Result, error) {
	if r.Placeholders == nil && !slices.ContainsFunc(r.Vars, func(v Var) bool { return v.Late }) {
		return r, nil
	}
	req := r.request
	req.Locks = nil // they have been checked
	filled, err := restarted(req, r.source, values).resolve()
	if err != nil {
		return nil, err
	}
	filled.uses = r.uses
	return filled, nil
}

func (r *Request) placeholders(text string) []string { return environ.Placeholders(text, r.Expand) }

// awaitsCheckpoint is true of an override that is left out of this attempt.
func (r *resolver) awaitsCheckpoint(edit Edit) bool {
	return r.values != nil && slices.ContainsFunc(r.placeholders(edit.Text), func(name string) bool {
		return environ.IsResume(name) && r.values[name] == ""
	})
}

// mark surrounds a placeholder's name while the value is read. It is a character for private use.
const mark = "\ue000"

// fill is convert for a text with placeholders. A number is put in first, and can replace a number.
// Other values are put in last, so that a folder named "500" or "a,b" stays one string.
func (r *resolver) fill(text string, old *yaml.Node) (*yaml.Node, error) {
	if r.values == nil {
		return scalar(strTag, text), nil
	}
	var texts []string
	marked := environ.Fill(text, func(name string) (string, bool) {
		value, known := r.values[name]
		switch {
		case !known:
			return "", false
		case value == environ.Pending && name == "MASTER_PORT", value == environ.Pending && strings.HasSuffix(name, "_SIZE"):
			old = scalar(nullTag, "null") // a number to come
		case !environ.IsResume(name) && strings.Trim(value, "0123456789") == "":
			return value, true
		}
		texts = append(texts, mark+name+mark, value)
		return mark + name + mark, true
	})
	value, err := convert(marked, old)
	if err != nil {
		return nil, err
	}
	putIn(value, strings.NewReplacer(texts...))
	return value, nil
}

func putIn(n *yaml.Node, texts *strings.Replacer) {
	n.Value = texts.Replace(n.Value)
	for _, child := range n.Content {
		putIn(child, texts)
	}
}
