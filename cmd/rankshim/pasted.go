package main

// Text that came from a web page or from Windows. It is never changed. If the
// launch fails the character is named beside the error, and otherwise in a note.

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/rankshim/rankshim/internal/sys/words"
)

// pasted describes the first such character in what rankshim reads, or returns "".
func pasted(args, command []string) string {
	shared := 0 // the words that end both; torchrun's command also has the interpreter
	for shared < min(len(args), len(command)) && args[len(args)-1-shared] == command[len(command)-1-shared] {
		shared++
	}
	for i, arg := range args {
		// The trainer's arguments may be prose, but not one that looks like a flag or ends a line.
		theirs := i > len(args)-shared
		if theirs && !strings.HasSuffix(arg, "\r") && (strings.IndexAny(arg, "–—−") != 0 || strings.Contains(arg, " ")) {
			continue
		}
		if odd := words.Pasted(arg); odd != "" {
			return fmt.Sprintf("%.60q holds %s", arg, odd)
		}
	}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if name == "RANKSHIM_OVERRIDES" {
			value = strings.ReplaceAll(value, "\r", " ") // it separates words there, and does no harm
		}
		if isRead(name) {
			if odd := words.Pasted(value); odd != "" {
				return name + " holds " + odd
			}
		}
	}
	return ""
}

// isRead knows the variables that people set for rankshim by hand.
func isRead(name string) bool {
	return strings.HasPrefix(name, "RANKSHIM_") || strings.HasPrefix(name, "PET_") || strings.HasSuffix(name, "_VISIBLE_DEVICES") ||
		slices.Contains([]string{"MASTER_ADDR", "MASTER_PORT", "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "PYTHON_EXEC"}, name)
}

func withPasted(err error, odd string) error {
	if err == nil || odd == "" {
		return err
	}
	return fmt.Errorf("%w\n  %s", err, odd)
}
