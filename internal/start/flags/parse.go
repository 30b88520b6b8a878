package flags

// Reading the command line. A mistake does not stop the reading, because what
// follows may say how to tell the other ranks.

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/start/plan"
	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/internal/sys/words"
)

// given is how a flag got its value.
type given struct {
	typed, inherited bool
	text             string
	mistake          error
}

func (s *Settings) field(f Flag) reflect.Value { return reflect.ValueOf(s).Elem().Field(f.index) }

func (s *Settings) take(f Flag, source, text string) error {
	if want := s.store(f, text); want != "" {
		return fmt.Errorf("%s=%s is not %s", source, strconv.Quote(text), want)
	}
	return nil
}

// Set is for a flag on the command line; source is how it was spelt there. It wins
// over the variable, and the last value wins even over a bad one.
func (s *Settings) Set(name, source, text string) {
	f, _ := Find(name)
	before := s.given[f.index]
	switch kind := s.field(f).Type(); {
	case kind == reflect.TypeFor[List]() && before.inherited:
		s.field(f).SetZero()
	case name == "config" && before.typed && text != s.ConfigFile:
		s.given[f.index].mistake = fmt.Errorf("--config is given twice, as %s and %s, but files are not merged; name the one to change",
			s.ConfigFile, text)
		return
	case kind == reflect.TypeFor[RoleCommands]() && before.mistake != nil:
		return
	}
	s.given[f.index] = given{typed: true, text: text, mistake: s.take(f, source, text)}
}

// Unknown is the error of an argument that is neither a flag nor an override.
type Unknown struct{ Arg string }

func (u Unknown) Error() string { return "unknown flag " + u.Arg }

// Parse reads rankshim's own command line, and returns the first mistake.
func (s *Settings) Parse(args []string) error {
	problem := s.parse(args)
	if s.Status { // it has no trainer to claim the flags after its JOB
		job := s.Command[:min(len(s.Command), 1)]
		problem = cmp.Or(problem, s.parse(s.Command[len(job):]))
		if len(s.Command) > 0 {
			problem = cmp.Or(problem, fmt.Errorf("--status takes one job, but %q follows %q", s.Command[0], job[0]))
		}
		s.Command = job
	}
	return cmp.Or(problem, s.Finish())
}

// otherFlag stands for every word that starts with a dash and is none of our flags. pflag gets such a word as
// this flag's value. Overrides then keep their order among --set and --env, and -help is not read as four letters.
const otherFlag = "\x00" // no argument can hold it

const otherPrefix = "--" + otherFlag + "="

func newFlagSet() *pflag.FlagSet {
	set := pflag.NewFlagSet("rankshim", pflag.ContinueOnError)
	set.SetInterspersed(false) // the flags after the command are the trainer's
	set.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	set.String(otherFlag, "", "")
	for _, f := range All() {
		if f.Arg() == "" {
			set.Bool(f.Name, false, f.Help())
		} else {
			set.String(f.Name, "", f.Help())
		}
	}
	return set
}

// named finds the flag that a word names, as --name or as --name=value.
func named(word string) (Flag, bool) {
	name, _, _ := strings.Cut(word, "=")
	name, long := strings.CutPrefix(name, "--")
	f, known := Find(name)
	return f, long && known
}

func (s *Settings) parse(args []string) (problem error) {
	marked := slices.Clone(args)
	for i, word := range args {
		if _, known := named(word); !known && strings.HasPrefix(word, "-") && word != "--" {
			marked[i] = otherPrefix + word
		}
	}
	set := newFlagSet()
	err := set.ParseAll(marked, func(flag *pflag.Flag, value string) error {
		problem = cmp.Or(problem, s.accept(flag.Name, strings.TrimPrefix(value, otherPrefix)))
		return nil
	})
	if last, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		f, _ := Find(last.GetFlag().Name)
		err = f.needsValue()
	}
	own := args[:len(args)-set.NArg()]
	s.Command, s.joined = args[len(own):], append(s.joined, s.joinedAmong(own)...)
	return cmp.Or(problem, err)
}

// joinedAmong finds the flags that look like overrides, such as --timeout=50. It leaves out the flags about the config.
func (s *Settings) joinedAmong(own []string) (joined []config.JoinedFlag) {
	for _, word := range own {
		f, known := named(word)
		name, value, isJoined := strings.Cut(strings.TrimPrefix(word, "--"), "=")
		if !known || !isJoined || s.given[f.index].text != value || slices.Contains([]string{"config", "set", "env", "lock"}, f.Name) {
			continue
		}
		apart := "--" + f.Name + " " + words.Quote(value)
		if on, _ := words.Bool(value); f.Arg() == "" && on {
			apart = "--" + f.Name
		} else if f.Arg() == "" {
			apart = "leave it out"
		}
		joined = append(joined, config.JoinedFlag{Name: name, Value: value, Apart: apart})
	}
	return joined
}

// accept takes one flag from pflag.
func (s *Settings) accept(name, value string) error {
	switch f, known := Find(name); {
	case known && (value == "--" || strings.HasPrefix(value, "--") && f.Arg() != "ARGS"): // pflag takes any next word
		return f.needsValue()
	case known:
		s.Set(name, "--"+name, value)
	case value == "-h":
		s.Help = true
	case config.IsKey(value):
		s.Edits = append(s.Edits, config.Edit{Kind: config.Key, Text: value[len("--"):]})
	default:
		return Unknown{value}
	}
	return nil
}

func (f Flag) needsValue() error {
	return fmt.Errorf("--%s needs a value, as in --%[1]s=%s", f.Name, f.Arg())
}

// Finish fills in what follows from other flags, and returns the first bad value.
func (s *Settings) Finish() (problem error) {
	s.MasterAddr = strings.Trim(s.MasterAddr, "[]")
	for _, f := range All() {
		problem = cmp.Or(problem, s.given[f.index].mistake)
	}
	if !s.Given("max-restarts") {
		s.MaxRestarts = max(s.SpareNodes, 0)
	}
	return problem
}

// Given reports whether the user has set a flag, or its variable.
func (s *Settings) Given(name string) bool {
	f, _ := Find(name)
	return s.given[f.index].typed || s.given[f.index].inherited
}

// Shared lists the settings that were given and that nodes should agree on having:
//
//	always  or the tasks cannot be of one job
//	job     in any job that is right
//	line    unless the nodes are started one by one, each with a line of its own
func (s *Settings) Shared(oneLine bool) (always string, settings []plan.Setting) {
	if s.Overrides != "" {
		settings = append(settings, plan.Setting{Variable: "RANKSHIM_OVERRIDES", Inherited: true, Vital: true})
	}
	for _, f := range All() {
		g := s.given[f.index]
		if !g.typed && !g.inherited {
			continue
		}
		same, on := f.tag.Get("same"), !s.field(f).IsZero()
		if same == "always" && on {
			always += "--" + f.Name + " "
		}
		if (g.typed || on) && same != "" && (same != "line" || oneLine) {
			settings = append(settings, plan.Setting{Variable: f.Twin(), Inherited: g.inherited, Vital: same != "line"})
		}
	}
	return always, settings
}

// MayHaveConfig is false if no file need be looked at.
func (s *Settings) MayHaveConfig() bool {
	return s.ConfigFile != "" || s.Edits != nil || s.Overrides != "" || s.Locks != nil || s.joined != nil
}

// ConfigRequest is all that bears on the overrides.
func (s *Settings) ConfigRequest() config.Request {
	r := config.Request{File: s.ConfigFile, Edits: s.Edits, Sweep: s.Overrides, Locks: s.Locks, Dir: s.ResolvedDir, Expand: s.Expand,
		Joined: s.joined}
	r.Args = slices.Clone(s.Command[min(len(s.Command), 1):])
	for _, role := range roster.Roles {
		r.Args = append(r.Args, s.RoleCommands[role]...)
	}
	for _, f := range All() {
		r.Flags = append(r.Flags, f.Name)
	}
	return r
}
