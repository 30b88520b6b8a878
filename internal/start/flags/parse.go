package flags

// Reading the twin variables, and then the command line. A mistake does not stop
// the reading, because what follows may say how to tell the other ranks.

import (
	"cmp"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/start/plan"
	"github.com/rankshim/rankshim/internal/start/roster"
)

// Flag is one field of Settings, as its tags describe it.
type Flag struct {
	Name  string
	index int
	tag   reflect.StructTag
}

// Group is the heading of --help that starts at this flag, if one does.
func (f Flag) Group() string { return f.tag.Get("group") }

// Arg names the flag's value, if it takes one.
func (f Flag) Arg() string { return f.tag.Get("arg") }

// Help describes the flag.
func (f Flag) Help() string { return f.tag.Get("help") }

// Everyday is true of the flags in the short help.
func (f Flag) Everyday() bool { return f.tag.Get("everyday") != "" }

// Twin is the flag's variable, if it has one.
func (f Flag) Twin() string {
	if f.tag.Get("twin") == "no" {
		return ""
	}
	return "RANKSHIM_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
}

// Takes reports whether text would do as the flag's value.
func (f Flag) Takes(text string) bool { return new(Settings).store(f, text) == "" }

// All lists the flags.
var All = sync.OnceValue(func() (all []Flag) {
	for field := range reflect.TypeFor[Settings]().Fields() {
		if field.Tag != "" {
			all = append(all, Flag{field.Tag.Get("flag"), field.Index[0], field.Tag})
		}
	}
	return all
})

// Find takes underscores for dashes.
func Find(name string) (Flag, bool) {
	name = strings.ReplaceAll(name, "_", "-")
	if i := slices.IndexFunc(All(), func(f Flag) bool { return f.Name == name }); i >= 0 {
		return All()[i], true
	}
	return Flag{}, false
}

// given is how a flag got its value.
type given struct {
	typed, inherited bool
	mistake          error
}

func (s *Settings) field(f Flag) reflect.Value { return reflect.ValueOf(s).Elem().Field(f.index) }

// FromEnv returns the defaults, and over them the variables. An empty one is unset.
func FromEnv() *Settings {
	s := &Settings{Secret: os.Getenv("RANKSHIM_SECRET"), Overrides: os.Getenv("RANKSHIM_OVERRIDES"), given: make([]given, len(All()))}
	for _, f := range All() {
		if unset := f.tag.Get("unset"); unset == "-1" {
			s.field(f).SetInt(-1)
		} else if unset != "" {
			s.store(f, unset)
		}
		if text := os.Getenv(f.Twin()); text != "" {
			s.given[f.index] = given{inherited: true, mistake: s.take(f, f.Twin(), text)}
		}
	}
	s.Frameworks = Split(strings.Join(s.Frameworks, ","))
	return s
}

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
		s.Notes = append(s.Notes, fmt.Sprintf("--config is given twice, so %s is read and %s is not; files are not merged", text, s.ConfigFile))
	case kind == reflect.TypeFor[RoleCommands]() && before.mistake != nil:
		return
	}
	s.given[f.index] = given{typed: true, mistake: s.take(f, source, text)}
}

// Unknown is the error of an argument that is neither a flag nor an override.
type Unknown struct{ Arg string }

func (u Unknown) Error() string { return "unknown flag " + u.Arg }

// Parse reads rankshim's own command line, and returns the first mistake.
func (s *Settings) Parse(args []string) error {
	problem := s.parse(args)
	if s.Status { // it has no trainer to claim the flags after its JOB
		job := s.Command[:min(len(s.Command), 1)]
		if problem = cmp.Or(problem, s.parse(s.Command[len(job):])); len(s.Command) > 0 {
			problem = cmp.Or(problem, fmt.Errorf("--status takes one job, but %q follows %q", s.Command[0], job[0]))
		}
		s.Command = job
	}
	return cmp.Or(problem, s.Finish())
}

func (s *Settings) parse(args []string) (problem error) {
	for ; len(args) > 0 && strings.HasPrefix(args[0], "-") && args[0] != "--"; args = args[1:] {
		name, text, joined := strings.Cut(strings.TrimPrefix(args[0], "--"), "=")
		switch f, known := Find(name); {
		case args[0] == "-h":
			s.Help = true
		case !known && config.IsKey(args[0]):
			s.Edits = append(s.Edits, config.Edit{Kind: config.Key, Text: args[0][2:]})
		case !known:
			problem = cmp.Or[error](problem, Unknown{args[0]})
		case joined:
			s.Set(f.Name, "--"+f.Name, text)
		case f.Arg() == "":
			s.Set(f.Name, "--"+f.Name, "true")
		case len(args) == 1 || args[1] == "--" || strings.HasPrefix(args[1], "--") && f.Arg() != "ARGS":
			problem = cmp.Or(problem, fmt.Errorf("%s needs a value, as in %[1]s=%s", args[0], f.Arg()))
		default:
			args = args[1:]
			s.Set(f.Name, "--"+f.Name, args[0])
		}
	}
	if len(args) > 0 && args[0] == "--" {
		args = args[1:]
	}
	s.Command = args
	return problem
}

// Finish fills in what follows from other flags, and returns the first bad value.
func (s *Settings) Finish() (problem error) {
	s.MasterAddr = strings.Trim(s.MasterAddr, "[]")
	for _, f := range All() {
		g := s.given[f.index]
		if problem = cmp.Or(problem, g.mistake); f.Name == "max-restarts" && !g.typed && !g.inherited {
			s.MaxRestarts = max(s.SpareNodes, 0)
		}
	}
	return problem
}

// Shared lists the settings that were given and that nodes should agree on having:
//
//	always  or the tasks cannot be of one job
//	job     in any job that is right
//	line    unless the nodes are started one by one, each with a line of its own
func (s *Settings) Shared(oneLine bool) (always string, settings []plan.Setting) {
	if s.Overrides != "" {
		settings = append(settings, plan.Setting{Variable: "RANKSHIM_OVERRIDES", Inherited: true})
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
			settings = append(settings, plan.Setting{Variable: f.Twin(), Inherited: g.inherited})
		}
	}
	return always, settings
}

// ConfigRequest is all that bears on the overrides.
func (s *Settings) ConfigRequest() config.Request {
	r := config.Request{File: s.ConfigFile, Edits: s.Edits, Sweep: s.Overrides, Locks: s.Locks, Dir: s.ResolvedDir}
	r.Args = slices.Clone(s.Command[min(len(s.Command), 1):])
	for _, role := range roster.Roles {
		r.Args = append(r.Args, s.RoleCommands[role]...)
	}
	for _, f := range All() {
		r.Flags = append(r.Flags, f.Name)
		if s.given[f.index].typed && !slices.Contains([]string{"config", "set", "env", "lock"}, f.Name) && s.StandIn == nil {
			r.Given = append(r.Given, f.Name)
		}
	}
	return r
}
