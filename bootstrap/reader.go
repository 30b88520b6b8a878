package bootstrap

// Reading a launcher's variables. The first bad one is remembered, so that a
// launcher's file can be a plain list of reads. An empty variable is unset.

import (
	"fmt"
	"strings"

	"github.com/rankshim/rankshim/internal/sys/words"
)

// maxSize bounds what a wrong size in a variable can make us allocate.
const maxSize = 1 << 20

type reader struct {
	Process
	vars map[string]string
	err  error
}

func newReader(p Process) *reader {
	return &reader{Process: p, vars: index(p.Env)}
}

// index keeps the first of duplicates, as getenv does.
func index(env []string) map[string]string {
	vars := make(map[string]string, len(env))
	for i := len(env) - 1; i >= 0; i-- {
		if name, value, ok := strings.Cut(env[i], "="); ok {
			vars[name] = value
		}
	}
	return vars
}

func (r *reader) get(name string) string { return r.vars[name] }

// first returns the first of names that is set, or "".
func (r *reader) first(names ...string) string {
	for _, name := range names {
		if r.get(name) != "" {
			return name
		}
	}
	return ""
}

func (r *reader) forget(names ...string) {
	for _, name := range names {
		delete(r.vars, name)
	}
}

func (r *reader) reject(name, format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf("%s=%.200q %s", name, r.get(name), fmt.Sprintf(format, args...))
	}
}

// need insists on name, which the launcher always sets along with others.
func (r *reader) need(name string, others ...string) string {
	if r.get(name) == "" && r.err == nil {
		if other := r.first(others...); other != "" && slurmAllocation(r).size != "" && !inStep(r) {
			r.reject(other, "is set but %s is not; in a Slurm job, put srun before rankshim", name)
		} else if other != "" {
			r.reject(other, "is set but %s is not; set both, or run alone with --launcher=none", name)
		} else {
			r.err = fmt.Errorf("%s is not set; start the job with that launcher, or choose another with --launcher", name)
		}
	}
	return r.get(name)
}

// number reads a decimal from low to high, or gives unset.
func (r *reader) number(name string, low, high, unset int) int {
	if r.get(name) == "" {
		return unset
	}
	n, ok := words.Int(r.get(name), low, high)
	if !ok {
		r.reject(name, "is not a whole number from %d to %d", low, high)
		return unset
	}
	return n
}

func (r *reader) port(name string) int { return r.number(name, 1, 65535, 0) }

// ranks reads a launcher's four numbers. The local ones may be unset or "".
func (r *reader) ranks(rank, size, localRank, localSize string) Identity {
	r.need(rank, size, localRank, localSize)
	r.need(size, rank)
	id := Identity{
		Rank:      r.number(rank, 0, maxSize, 0),
		Size:      r.number(size, 1, maxSize, 1),
		LocalRank: r.number(localRank, 0, maxSize, -1),
		LocalSize: r.number(localSize, 1, maxSize, 0),
	}
	switch {
	case id.Rank >= id.Size:
		r.reject(rank, "is not below %s=%d", size, id.Size)
	case id.LocalSize > id.Size:
		r.reject(localSize, "is above %s=%d", size, id.Size)
	case id.LocalSize > 0 && id.LocalRank >= id.LocalSize:
		r.reject(localRank, "is not below %s=%d", localSize, id.LocalSize)
	case id.LocalRank >= id.Size:
		r.reject(localRank, "is not below %s=%d", size, id.Size)
	}
	if id.Size == 1 {
		id.LocalRank, id.LocalSize = 0, 1
	}
	return id
}
