package environ

// Placeholders, such as {RANKSHIM_RUN_DIR}. rankshim's own are always replaced, and must have a value.
// With --expand, so is any other variable that rankshim sets. Other braces stay, as does the shell's ${NAME}.

import (
	"slices"
	"strings"

	"github.com/rankshim/rankshim/internal/sys/words"
)

// Own begins the names of rankshim's own variables.
const Own = "RANKSHIM_"

const nameChars = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

// Fill replaces each {NAME} that has a value. What is put in is not looked at again.
func Fill(text string, value func(name string) (string, bool)) string {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "{")
		out.WriteString(before)
		if !found {
			return out.String()
		}
		rest := strings.TrimLeft(after, nameChars)
		name := after[:len(after)-len(rest)]
		if name != "" && strings.HasPrefix(rest, "}") && !strings.HasSuffix(before, "$") {
			if filled, known := value(name); known {
				if name == "MASTER_ADDR" && strings.Contains(filled, ":") && strings.HasPrefix(rest, "}:") { // IPv6 needs brackets before a port
					filled = "[" + filled + "]"
				}
				out.WriteString(filled)
				text = rest[len("}"):]
				continue
			}
		}
		out.WriteString("{")
		text = after
	}
}

// Placeholders lists rankshim's own in a text. With expand it adds every upper-case name, which may be one.
func Placeholders(text string, expand bool) (names []string) {
	Fill(text, func(name string) (string, bool) {
		if strings.HasPrefix(name, Own) || expand && name == strings.ToUpper(name) && 'A' <= name[0] && name[0] <= 'Z' {
			names = append(names, name)
		}
		return "", false
	})
	return names
}

// IsResume is true of the variables that have a value only if there is a checkpoint.
func IsResume(name string) bool {
	return name == "RANKSHIM_RESUME_FROM" || name == "RANKSHIM_RESUME_DIR"
}

// NoValue is the error of one of rankshim's own placeholders that is not set.
type NoValue struct{ Name string }

func (n NoValue) Error() string {
	cure := "use one that --dry-run shows"
	switch {
	case n.Name == "RANKSHIM_RUN_DIR":
		cure = "add --log-dir=DIR, or use {RANKSHIM_RUN_ID}"
	case n.Name == "RANKSHIM_RESOLVED_CONFIG":
		cure = "name the config with --config FILE"
	case n.Name == "RANKSHIM_DEVICE_INDEX":
		cure = "this process has no GPU"
	case IsResume(n.Name):
		cure = "it needs --checkpoint and a match, so put it in --resume-args or in an override, which apply only then"
	}
	return "{" + n.Name + "} has no value; " + cure
}

// Placeholder returns the value of one. rankshim's own may be inherited, from an outer rankshim.
func (e *Env) Placeholder(name string, expand bool) (string, bool) {
	if _, changed := e.changeAt[name]; changed && expand || strings.HasPrefix(name, Own) && name != "RANKSHIM_SECRET" {
		return e.Lookup(name)
	}
	return "", false
}

// Expand replaces the placeholders in texts.
func (e *Env) Expand(texts []string, expand bool) (expanded []string, err error) {
	value := func(name string) (string, bool) {
		value, known := e.Placeholder(name, expand)
		if !known && strings.HasPrefix(name, Own) {
			err = NoValue{name}
		}
		return value, known
	}
	for _, text := range texts {
		expanded = append(expanded, Fill(text, value))
	}
	return expanded, err
}

// Misspelt returns the first {NAME} in args that Expand leaves alone though it is
// close to a variable that was set here, and that variable.
func (e *Env) Misspelt(args []string) (typed, near string) {
	var known []string
	for _, c := range e.changes {
		if !c.Removed {
			known = append(known, c.Name)
		}
	}
	for _, arg := range args {
		for _, after := range strings.Split(strings.ReplaceAll(arg, "${", "$"), "{")[1:] {
			name, _, closed := strings.Cut(after, "}")
			if !closed || slices.Contains(known, name) || strings.ContainsAny(name, ` ,:"'`) {
				continue
			}
			// A format string's {name} or {step} is not a slip, unless only its case is off.
			if near := words.Nearest(name, known); near != "" && (name == strings.ToUpper(name) || strings.EqualFold(name, near)) {
				return name, near
			}
		}
	}
	return "", ""
}
