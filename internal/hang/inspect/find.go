// What a process was started with: for trainers that no supervisor started, and for their GPUs.

package inspect

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/rankshim/rankshim/internal/sys/kernelfs"
	"github.com/rankshim/rankshim/internal/sys/words"
)

// A Found is a process, with the environment that it was started with.
type Found struct {
	PID, Parent, UID int
	InnerPID         int // in its own pid namespace
	Environ          []string
}

// Getenv returns the value of one of its variables.
func (f Found) Getenv(name string) string { return words.Value(f.Environ, name) }

// Identify leaves the environment empty unless the process is the caller's, or the caller is root.
func Identify(pid int) Found {
	status := kernelfs.Read(kernelfs.Dir(pid) + "/status")
	f := Found{PID: pid, Parent: int(lastNumber(status, "PPid")), InnerPID: cmp.Or(int(lastNumber(status, "NSpid")), pid)}
	if uids := kernelfs.Field(status, "Uid"); len(uids) > 0 {
		f.UID = int(number(uids[0]))
	}
	if caller := os.Geteuid(); caller == 0 || caller == f.UID {
		environ, _ := os.ReadFile(kernelfs.Dir(pid) + "/environ") // it may have exited
		f.Environ = strings.FieldsFunc(string(environ), func(r rune) bool { return r == 0 })
	}
	return f
}

// Find lists, by pid, the caller's processes in which one of the variables is set and not
// empty. Root finds everybody's. Descendants inherit the variable, so a trainer
// is a process whose Parent is not listed with the same value.
func Find(variables ...string) (found []Found) {
	for _, pid := range slices.Sorted(slices.Values(numbered("/proc"))) {
		if f := Identify(pid); slices.ContainsFunc(variables, func(name string) bool { return f.Getenv(name) != "" }) {
			found = append(found, f)
		}
	}
	return found
}
