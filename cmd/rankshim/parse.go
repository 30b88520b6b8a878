package main

// Reading the command line and the twin variables into flags.

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/kelseyhightower/envconfig"
	"github.com/spf13/pflag"

	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/sys/words"
)

// A flag is one field of flags, as its tags describe it.
type flag struct {
	name  string
	tag   reflect.StructTag
	value flagValue
}

func (f flag) group() string { return f.tag.Get("group") } // of the first in each
func (f flag) arg() string   { return f.tag.Get("arg") }

func (f flag) help() string {
	if unset := f.tag.Get("unset"); unset != "" {
		return f.tag.Get("help") + " (default " + unset + ")"
	}
	return f.tag.Get("help")
}

// declare gives the flags their names and defaults, and lists them.
func (f *flags) declare() (all []flag) {
	f.Env.add = func(text string) { f.edits = append(f.edits, config.Edit{Kind: config.Env, Text: text}) }
	f.Set.add = func(text string) { f.edits = append(f.edits, config.Edit{Kind: config.Set, Text: text}) }
	all = f.list()
	for _, flag := range all {
		flag.value.declare(flag.name, flag.tag)
	}
	return all
}

func (f *flags) list() (all []flag) {
	for field, value := range reflect.ValueOf(f).Elem().Fields() {
		if field.Tag != "" {
			all = append(all, flag{flagName(field.Name), field.Tag, value.Addr().Interface().(flagValue)})
		}
	}
	return all
}

// flagName turns LogDir into log-dir, and JSON into json.
func flagName(field string) string {
	var name []byte
	for i := range len(field) {
		if i > 0 && field[i] <= 'Z' && field[i-1] > 'Z' {
			name = append(name, '-')
		}
		name = append(name, field[i])
	}
	return strings.ToLower(string(name))
}

func (f *flags) parse(args []string) error {
	all := f.declare()
	return cmp.Or(f.readTwins(), f.parseArgs(all, args))
}

func (f *flags) readTwins() error {
	if slices.ContainsFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "RANKSHIM_") }) { // envconfig is slow
		return envconfig.Process("rankshim", f)
	}
	return nil
}

// parseAfterJob lets flags follow the JOB of --status, which has no trainer to claim them.
func (f *flags) parseAfterJob() error {
	job := f.command[:min(len(f.command), 1)]
	err := f.parseArgs(f.list(), f.command[len(job):])
	if len(f.command) > 0 {
		err = cmp.Or(err, fmt.Errorf("--status takes one job, but %q follows %q", f.command[0], job[0]))
	}
	f.command = job
	return err
}

func (f *flags) parseArgs(all []flag, args []string) (problem error) {
	// pflag gets one flag at a time, so that overrides keep their place among them.
	for len(args) > 0 && strings.HasPrefix(args[0], "-") && args[0] != "--" {
		taken, err := f.parseOne(all, args)
		problem, args = cmp.Or(problem, err), args[taken:]
	}
	if len(args) > 0 && args[0] == "--" {
		args = args[1:]
	}
	f.command = args
	return cmp.Or(problem, firstMistake(all))
}

func firstMistake(all []flag) (problem error) {
	for _, flag := range all {
		problem = cmp.Or(problem, flag.value.mistake())
	}
	return problem
}

// parseOne reads the flag at the head of args, and returns how many words it had.
func (f *flags) parseOne(all []flag, args []string) (taken int, err error) {
	name, _, joined := strings.Cut(strings.TrimPrefix(args[0], "--"), "=")
	i := slices.IndexFunc(all, func(known flag) bool { return known.name == strings.ReplaceAll(name, "_", "-") })
	switch {
	case args[0] == "-h":
		return 1, f.Help.Set("true")
	case config.IsKey(args[0]):
		f.edits = append(f.edits, config.Edit{Kind: config.Key, Text: args[0][2:]})
		return 1, nil
	case i < 0:
		return 1, unknownFlag(args[0], name, all)
	case joined || all[i].arg() == "":
		taken = 1
	case len(args) == 1 || args[1] == "--" || strings.HasPrefix(args[1], "--") && name != "srun-args":
		return 1, fmt.Errorf("%s needs a value, as in %[1]s=%s", args[0], all[i].arg())
	default:
		taken = 2
	}
	set := pflag.NewFlagSet("rankshim", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	if all[i].arg() == "" {
		set.BoolFunc(name, "", all[i].value.Set)
	} else {
		set.Func(name, "", all[i].value.Set)
	}
	return taken, set.Parse(args[:taken])
}

func unknownFlag(arg, name string, all []flag) error {
	shown, _, _ := strings.Cut(arg, "=")
	name = strings.TrimLeft(name, "-")
	known := make([]string, len(all))
	for i, f := range all {
		known[i] = f.name
	}
	switch near, instead := words.Nearest(name, known), torchrunEquivalent(shown); {
	case instead != "":
		return fmt.Errorf("%s is torchrun's flag, and %s", shown, instead)
	case name == "secret":
		return fmt.Errorf("unknown flag %s; set RANKSHIM_SECRET, which other users cannot see", shown)
	case near != "":
		return fmt.Errorf("unknown flag %s; did you mean --%s?", shown, near)
	}
	return fmt.Errorf("unknown flag %s; the trainer's flags go after its command, and overrides are upper case, as in --%s=value",
		shown, strings.ToUpper(strings.ReplaceAll(name, "-", "_")))
}
