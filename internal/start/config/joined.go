// A flag of rankshim's that looks like an override of a key, as --timeout=50 does.

package config

import (
	"fmt"
	"slices"

	"github.com/rankshim/rankshim/internal/sys/words"
)

// A JoinedFlag is one of rankshim's, typed as --Name=Value.
type JoinedFlag struct {
	Name, Value string // as they were spelt
	Apart       string // the same in a way that no override is written
}

// AmbiguousFlag is the error of a JoinedFlag that would do as an override too.
type AmbiguousFlag struct {
	JoinedFlag
	file string
}

func (a *AmbiguousFlag) Error() string {
	return fmt.Sprintf("--%s=%s could be rankshim's flag or the key %[1]s of %[3]s; for the key write --set %s, and for the flag %s",
		a.Name, brief(a.Value), a.file, words.Quote(a.Name+"="+a.Value), a.Apart)
}

func (r *Request) checkJoinedFlags(c candidate) error {
	for _, f := range r.Joined {
		if c.doc == nil {
			break
		}
		// Whoever sets the key as well knows the difference.
		setsKey := func(e Edit) bool { return e.Kind == Set && e.path()[0] == f.Name }
		_, old, _ := c.doc.index.entry(c.doc.values, f.Name)
		if old == nil || slices.ContainsFunc(r.Edits, setsKey) {
			continue
		}
		if _, err := convert(f.Value, old); err == nil {
			return &AmbiguousFlag{f, c.name}
		}
	}
	return nil
}
