package flags

import (
	"reflect"
	"slices"
	"strings"
	"sync"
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
	return variablePrefix + "_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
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
