package environ

// The two changes to a trainer's arguments, both made only on request.

import (
	"slices"
	"strings"

	"github.com/rankshim/rankshim/internal/sys/words"
)

// Expand replaces {NAME} in args for the variables that were set here. Other
// braces stay, as does the shell's ${NAME}, and what is put in is not looked at again.
func (e *Env) Expand(args []string) []string {
	pairs := []string{"${", "${"}
	for _, c := range e.changes {
		if c.Removed {
			continue
		}
		if c.Name == "MASTER_ADDR" && strings.Contains(c.Value, ":") { // IPv6 needs brackets before a port
			pairs = append(pairs, "[{MASTER_ADDR}]", "["+c.Value+"]", "{MASTER_ADDR}:", "["+c.Value+"]:")
		}
		pairs = append(pairs, "{"+c.Name+"}", c.Value)
	}
	replacer := strings.NewReplacer(pairs...)
	expanded := make([]string, len(args))
	for i, arg := range args {
		expanded[i] = replacer.Replace(arg)
	}
	return expanded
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

// SetFlag gives value to every use of flag in args, as "--flag value" or
// "--flag=value" and with dashes or underscores, or else appends it.
func SetFlag(args []string, flag, value string) []string {
	args, found := slices.Clone(args), false
	for i := 0; i < len(args); i++ {
		name, _, joined := strings.Cut(args[i], "=")
		if strings.ReplaceAll(name, "_", "-") != flag || !strings.HasPrefix(name, "--") {
			continue
		}
		found = true
		switch {
		case joined:
			args[i] = name + "=" + value
		case i+1 == len(args) || strings.HasPrefix(args[i+1], "--"):
			args = slices.Insert(args, i+1, value)
		default:
			args[i+1] = value
		}
	}
	if !found {
		args = append(args, flag, value)
	}
	return args
}
