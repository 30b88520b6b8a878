// Finding processes by their environment, for trainers that no supervisor started.

package inspect

import (
	"os"
	"slices"
	"strings"

	"github.com/rankshim/rankshim/internal/sys/words"
)

// A Found is a process, with the environment that it was started with.
type Found struct {
	PID, Parent, UID int
	Environ          []string
}

// Getenv returns the value of one of its variables.
func (f Found) Getenv(name string) string { return words.Value(f.Environ, name) }

// Find lists, by pid, the caller's processes in which a variable is set and not
// empty. Root finds everybody's. Descendants inherit the variable, so a trainer
// is a process whose Parent is not listed with the same value.
func Find(variable string) (found []Found) {
	caller := os.Geteuid()
	for _, pid := range slices.Sorted(slices.Values(numbered("/proc"))) {
		status := readFile(procDir(pid) + "/status")
		uids := field(status, "Uid")
		if len(uids) == 0 {
			continue
		}
		f := Found{PID: pid, Parent: int(lastNumber(status, "PPid")), UID: int(number(uids[0]))}
		if caller != 0 && f.UID != caller {
			continue
		}
		environ, _ := os.ReadFile(procDir(pid) + "/environ") // it may have exited
		f.Environ = strings.FieldsFunc(string(environ), func(r rune) bool { return r == 0 })
		if f.Getenv(variable) != "" {
			found = append(found, f)
		}
	}
	return found
}
