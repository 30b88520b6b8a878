package main

// The types of flags. A bad value is an error, never a quiet default.

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rankshim/rankshim/internal/start/plan"
	"github.com/rankshim/rankshim/internal/start/spec"
	"github.com/rankshim/rankshim/internal/sys/hostlist"
	"github.com/rankshim/rankshim/internal/sys/words"
)

type (
	toggle      = option[bool, toggleParser]
	text        = option[string, textParser]
	count       = option[int, countParser]
	counts      = option[[]int, countsParser]
	workerCount = option[int, workersParser]
	duration    = option[time.Duration, durationParser]
	command     = option[[]string, commandParser]
	ranks       = option[[]int, ranksParser]
)

// flagValue is what every field of flags can do. Set takes the flag, and keeps a
// mistake for mistake to return.
type flagValue interface {
	declare(name string, tag reflect.StructTag)
	Set(text string) error
	mistake() error
}

// A parser returns the value, or else what it wants in its place.
type parser[T any] interface {
	parse(text string, tag reflect.StructTag) (value T, want string)
}

// An option is a flag with one value. The last one given wins, even over a bad one.
type option[T any, P parser[T]] struct {
	value T
	valid bool // the user gave it

	name string
	tag  reflect.StructTag
	err  error
}

func (o *option[T, P]) declare(name string, tag reflect.StructTag) {
	o.name, o.tag = name, tag
	if unset := tag.Get("unset"); unset != "" {
		o.value, _ = (*new(P)).parse(unset, tag)
	}
}

// Decode takes the twin variable from envconfig. An empty one is unset.
func (o *option[T, P]) Decode(text string) error {
	if text != "" {
		o.take(twin(o.name), text)
	}
	return nil
}

func (o *option[T, P]) Set(text string) error {
	o.take("--"+o.name, text)
	return nil
}

func (o *option[T, P]) take(source, text string) {
	value, want := (*new(P)).parse(text, o.tag)
	if o.valid = want == ""; o.valid {
		o.value, o.err = value, nil
	} else {
		o.err = fmt.Errorf("%s=%q is not %s", source, text, want)
	}
}

func (o *option[T, P]) or(unset T) T {
	if !o.valid {
		return unset
	}
	return o.value
}

func (o *option[T, P]) mistake() error { return o.err }

func twin(flag string) string {
	return "RANKSHIM_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

type (
	toggleParser   struct{}
	textParser     struct{}
	countParser    struct{}
	countsParser   struct{}
	workersParser  struct{}
	durationParser struct{}
	ranksParser    struct{}
	commandParser  struct{}
)

func (toggleParser) parse(text string, _ reflect.StructTag) (bool, string) {
	value, ok := words.Bool(text)
	if !ok && text != "" {
		return false, "true or false"
	}
	return value, ""
}

func (textParser) parse(text string, _ reflect.StructTag) (string, string) { return text, "" }

func (countParser) parse(text string, tag reflect.StructTag) (int, string) {
	low, _ := strconv.Atoi(tag.Get("min"))
	high, _ := strconv.Atoi(tag.Get("max"))
	n, ok := words.Int(text, low, high)
	if !ok {
		return 0, fmt.Sprintf("a whole number from %d to %d", low, high)
	}
	return n, ""
}

func (countsParser) parse(text string, tag reflect.StructTag) (all []int, _ string) {
	for _, item := range split(text) {
		n, want := countParser{}.parse(item, tag)
		if want != "" {
			return nil, "a list in which each is " + want
		}
		all = append(all, n)
	}
	return all, ""
}

func (workersParser) parse(text string, _ reflect.StructTag) (int, string) {
	n, ok := spec.ParseWorkers(text)
	if !ok {
		return 0, fmt.Sprintf("gpu, cpu, auto or a whole number from 1 to %d", plan.MaxProcesses)
	}
	return n, ""
}

func (durationParser) parse(text string, tag reflect.StructTag) (time.Duration, string) {
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	least, _ := time.ParseDuration(cmp.Or(tag.Get("min"), "0"))
	d, err := time.ParseDuration(text)
	switch {
	case err != nil || d < 0:
		return 0, "a length of time such as 90, 90s or 10m"
	case d < least:
		return 0, "a length of time of at least " + least.String()
	}
	return min(d, 100_000*time.Hour), "" // sums of times must not overflow
}

func (ranksParser) parse(text string, _ reflect.StructTag) ([]int, string) {
	list, err := hostlist.ParseRanges(text)
	if err != nil || len(list) == 0 {
		return nil, "a list of ranks such as 0 or 0,4-7"
	}
	return list, ""
}

func (commandParser) parse(text string, _ reflect.StructTag) ([]string, string) {
	argv, err := words.Split(text)
	if err != nil {
		return nil, "a list of words: " + err.Error()
	}
	return argv, ""
}

// split takes commas, and the semicolons of Paddle's launcher.
func split(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ';' || r == ' ' })
}

// repeated is part of every flag that may be given several times.
type repeated struct{ err error }

func (*repeated) declare(string, reflect.StructTag) {}
func (r *repeated) mistake() error                  { return r.err }

// A list's twin has commas, and counts only if the flag is not given.
type list struct {
	repeated
	flags, variable []string
}

func (l *list) Set(text string) error    { l.flags = append(l.flags, text); return nil }
func (l *list) Decode(text string) error { l.variable = split(text); return nil }

func (l *list) values() []string {
	if l.flags != nil {
		return l.flags
	}
	return l.variable
}

// An edit goes to the list that it shares with --KEY=value.
type edit struct {
	repeated
	add func(text string)
}

func (e *edit) Set(text string) error { e.add(text); return nil }

type roleCommands struct {
	repeated
	value map[plan.Role][]string
}

func (r *roleCommands) Set(text string) error {
	role, command, _ := strings.Cut(text, "=")
	argv, err := words.Split(command)
	switch {
	case err != nil:
		r.err = cmp.Or(r.err, fmt.Errorf("--role-command %s: %w", role, err))
	case !slices.Contains(plan.Roles, plan.Role(role)) || len(argv) == 0:
		r.err = cmp.Or(r.err, errors.New("--role-command="+strconv.Quote(text)+" is not ROLE=COMMAND for the role server, scheduler, heter or worker"))
	case r.value == nil:
		r.value = map[plan.Role][]string{plan.Role(role): argv}
	default:
		r.value[plan.Role(role)] = argv
	}
	return nil
}
