package flags

// The types of flags. A bad value is an error, never a quiet default.

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/start/plan"
	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/internal/sys/hostlist"
	"github.com/rankshim/rankshim/internal/sys/words"
)

type (
	// Workers is a count, or one of the constants below.
	Workers int
	// Ranks is written as 0,4-7.
	Ranks []int
	// Counts is written as 2,4.
	Counts []int
	// Items is written as gpu,cpu.
	Items []string
	// Words is written as for a shell.
	Words []string
	// List has an entry for each use of its flag. Its twin has commas.
	List []string
	// RoleCommands has an entry for each use of its flag.
	RoleCommands map[roster.Role][]string

	// These two go to Settings.Edits.
	envEdit struct{}
	setEdit struct{}
)

// Values of Workers other than a count.
const (
	OnePerTask Workers = -iota
	OnePerGPU
	OnePerGPUOrOne // Kubeflow's "auto"
	OnePerCPU
	OnePerGPUOrCPU
)

// ParseWorkers reads a value of --nproc-per-node.
func ParseWorkers(text string) (_ Workers, ok bool) {
	switch text {
	case "gpu":
		return OnePerGPU, true
	case "cpu":
		return OnePerCPU, true
	case "auto":
		return OnePerGPUOrCPU, true
	}
	count, ok := words.Int(text, 1, plan.MaxProcesses)
	return Workers(count), ok
}

// store gives a flag its value, or else leaves it alone and says what it wants.
func (s *Settings) store(f Flag, text string) (want string) {
	field := s.field(f)
	switch field.Type() {
	case reflect.TypeFor[envEdit]():
		s.Edits = append(s.Edits, config.Edit{Kind: config.Env, Text: text})
		return ""
	case reflect.TypeFor[setEdit]():
		s.Edits = append(s.Edits, config.Edit{Kind: config.Set, Text: text})
		return ""
	}
	low, _ := strconv.Atoi(f.tag.Get("min"))
	high, _ := strconv.Atoi(f.tag.Get("max"))
	switch p := field.Addr().Interface().(type) {
	case *string:
		*p = text
	case *List:
		*p = append(*p, text)
	case *Items:
		*p = Split(text)
	case *bool:
		value, ok := words.Bool(text)
		return keep(p, value, ok || text == "", "true or false")
	case *int:
		value, ok := words.Int(text, low, high)
		return keep(p, value, ok, fmt.Sprintf("a whole number from %d to %d", low, high))
	case *Counts:
		var all Counts
		for _, item := range Split(text) {
			value, ok := words.Int(item, low, high)
			all = append(all, value)
			if !ok {
				return fmt.Sprintf("a list in which each is a whole number from %d to %d", low, high)
			}
		}
		*p = all
	case *Workers:
		value, ok := ParseWorkers(text)
		return keep(p, value, ok, fmt.Sprintf("gpu, cpu, auto or a whole number from 1 to %d", plan.MaxProcesses))
	case *time.Duration:
		return storeDuration(p, text, cmp.Or(f.tag.Get("min"), "0"))
	case *syscall.Signal:
		value := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(text), "SIG"))
		if n, ok := words.Int(text, 1, 31); ok {
			value = syscall.Signal(n)
		}
		return keep(p, value, value != 0 && value != syscall.SIGKILL &&
			value != syscall.SIGSTOP, "a signal that a trainer can handle, such as TERM")
	case *Ranks:
		value, err := hostlist.ParseRanges(text)
		return keep(p, value, err == nil && len(value) > 0, "a list of ranks such as 0 or 0,4-7")
	case *Words:
		value, err := words.Split(text)
		return keep(p, value, err == nil, fmt.Sprint("a list of words: ", err))
	case *RoleCommands:
		return p.add(text)
	}
	return ""
}

func keep[T any](p *T, value T, ok bool, want string) string {
	if !ok {
		return want
	}
	*p = value
	return ""
}

func storeDuration(p *time.Duration, text, least string) (want string) {
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return "a length of time such as 90, 90s or 10m"
	}
	low, _ := time.ParseDuration(least)
	return keep(p, min(d, 100_000*time.Hour), d >= low, "a length of time of at least "+least) // sums of times must not overflow
}

func (r *RoleCommands) add(text string) (want string) {
	role, command, _ := strings.Cut(text, "=")
	argv, err := words.Split(command)
	switch {
	case err != nil:
		return "ROLE=COMMAND: " + err.Error()
	case !slices.Contains(roster.Roles, roster.Role(role)) || len(argv) == 0:
		return "ROLE=COMMAND for the role server, scheduler, heter or worker"
	case *r == nil:
		*r = RoleCommands{}
	}
	(*r)[roster.Role(role)] = argv
	return ""
}

// Split takes commas, and the semicolons of Paddle's launcher.
func Split(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ';' || r == ' ' })
}
