package environ

import (
	"slices"
	"strings"
)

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
