package flags

// The variables that stand in for flags.

import (
	"reflect"
	"strings"

	"github.com/kelseyhightower/envconfig"
)

const variablePrefix = "RANKSHIM"

// FromEnv returns the defaults, and over them the variables. An empty one is unset.
func FromEnv() *Settings {
	s := &Settings{given: make([]given, len(All()))}
	var flagless struct{ Secret, Overrides string }
	envconfig.MustProcess(variablePrefix, &flagless) // reading a string cannot fail
	s.Secret, s.Overrides = flagless.Secret, flagless.Overrides

	twins := readTwins()
	for _, f := range All() {
		if unset := f.tag.Get("unset"); unset == "-1" {
			s.field(f).SetInt(-1)
		} else if unset != "" {
			s.store(f, unset)
		}
		if text := twins[f.Twin()]; text != "" {
			s.given[f.index] = given{inherited: true, text: text, mistake: s.take(f, f.Twin(), text)}
		}
	}
	s.Frameworks = Split(strings.Join(s.Frameworks, ","))
	return s
}

// readTwins returns the text of each flag's variable. envconfig fills a struct of strings, not
// Settings itself: it would read 010 as eight, and stop at a bad value that a flag is about to replace.
func readTwins() map[string]string {
	var fields []reflect.StructField
	for _, f := range All() {
		if f.Twin() != "" {
			fields = append(fields, reflect.StructField{Name: f.Twin(), Type: reflect.TypeFor[string]()})
		}
	}
	twins := reflect.New(reflect.StructOf(fields))
	envconfig.MustProcess("", twins.Interface())
	texts := map[string]string{}
	for i, field := range fields {
		texts[field.Name] = twins.Elem().Field(i).String()
	}
	return texts
}
