package config

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// override returns, as JSON, what text makes of the YAML value old.
func override(old, text string) (string, error) {
	doc, err := parseFile("a.yaml", []byte("A: "+old))
	if err != nil {
		return "", err
	}
	n, err := convert(text, doc.values.Content[1])
	if err != nil {
		return "", err
	}
	return string(appendJSON(nil, n)), nil
}

func TestValueTakesTheTypeOfWhatItReplaces(t *testing.T) {
	for name, c := range map[string]struct{ old, text, want string }{
		"digits for a string":    {"x", "007", `"007"`},
		"True for a string":      {"x", "True", `"True"`},
		"list for a string":      {"x", "[1]", `"[1]"`},
		"spaces and signs":       {"x", " a = b -- c ", `" a = b -- c "`},
		"code":                   {"x", "__import__('os')", `"__import__('os')"`},
		"empty string":           {"x", "", `""`},
		"quoted string":          {"x", `'a\'\n\d\u00e9'`, `"a'\n\\dé"`},
		"quotes within a string": {"x", `"a" or "b"`, `"\"a\" or \"b\""`},
		"None for a string":      {"x", "None", "null"},
		"quoted None":            {"x", `"None"`, `"None"`},
		"None for a list":        {"[1]", "None", "null"},
		"exponent":               {"0.1", "1e-4", "1.0e-4"},
		"exponent in the file":   {"1e-3", "5E3", "5.0e+3"},
		"integer for a float":    {"0.1", "-3", "-3.0"},
		"bare fraction":          {"0.1", "+.5", "0.5"},
		"many digits":            {"0.1", "0.12345678901234567890123", "0.12345678901234567890123"},
		"infinity":               {"0.1", "-inf", "-Infinity"},
		"padded integer":         {"1", "010", "10"},
		"grouped integer":        {"1", "1_000", "1000"},
		"hexadecimal":            {"1", "0xFF", "255"},
		"large integer":          {"1", "18446744073709551617", "18446744073709551617"},
		"whole float":            {"1", "1.5e6", "1500000"},
		"True":                   {"no", "True", "true"},
		"zero for a boolean":     {"true", "0", "false"},
		"date":                   {"2024-01-31", "2030-02-01", `"2030-02-01"`},
		"list":                   {"[]", `[1, 2.5, 'a,b', None, True,]`, `[1,2.5,"a,b",null,true]`},
		"tuple":                  {"[]", "((1,), (2), ())", "[[1],2,[]]"},
		"bare tuple":             {"[]", "0.9,0.99", "[0.9,0.99]"},
		"quotes eaten by shell":  {"[]", "[no, 007, a/b.c]", `["no","007","a/b.c"]`},
		"map":                    {"{a: 1}", `{'b': {"c": [1e-4]}, 2: False}`, `{"b":{"c":[1.0e-4]},"2":false}`},
		"dict":                   {"{a: 1}", `dict(a=True, b=dict(c=[1, 'x'],), no=None)`, `{"a":true,"b":{"c":[1,"x"]},"no":null}`},
		"dict for null":          {"~", "dict()", "{}"},
		"dict for a string":      {"x", "dict(a=1)", `"dict(a=1)"`},
		"number for null":        {"~", "1e-4", "1.0e-4"},
		"word for null":          {"~", "no", `"no"`},
		"sentence for null":      {"~", "a, b: c", `"a, b: c"`},
		"list for null":          {"~", "[1]", "[1]"},
	} {
		t.Run(name, func(t *testing.T) {
			if got, err := override(c.old, c.text); got != c.want || err != nil {
				t.Errorf("got %s, %v; want %s", got, err, c.want)
			}
		})
	}
}

func TestValueOfAnotherTypeIsRefused(t *testing.T) {
	for name, c := range map[string]struct{ old, text, want string }{
		"word for an integer":     {"1", "ten", "replaces an integer"},
		"nothing for an integer":  {"1", "", "replaces an integer"},
		"sum":                     {"1", "1+1", "replaces an integer"},
		"fraction for an integer": {"0", "0.1", "write 0.0 in the file"},
		"decimal comma":           {"0.1", "0,5", "replaces a float"},
		"overflow":                {"0.1", "1e999", "replaces a float"},
		"two for a boolean":       {"true", "2", "True or False"},
		"no such day":             {"2024-01-31", "2024-02-31", "replaces a date"},
		"number for a list":       {"[]", "1", "replaces a list"},
		"list for a map":          {"{}", "[1]", "replaces a map"},
		"open list":               {"[]", "[1", "expected a comma or ]"},
		"missing comma":           {"[]", "[1 2]", "at 1 2]"},
		"power":                   {"[]", "[2**10]", "at 2**10]"},
		"call":                    {"[]", "[open('f')]", "expected a comma or ]"},
		"set":                     {"{}", "{1, 2}", "expected a colon"},
		"dict of a list":          {"{}", "dict([(1, 2)])", "expected NAME=VALUE"},
		"dict with a call":        {"~", "dict(a=open('f'))", "expected a comma or )"},
		"key twice":               {"{}", "{a: 1, a: 2}", "a already has another value"},
		"open string for null":    {"~", "'a", "not closed"},
		"raw bytes":               {"x", "\xff", "not UTF-8"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := override(c.old, c.text)
			wantError(t, err, c.want)
		})
	}
}

// Whatever is typed is refused, or gives a file that reads back the same.
func TestAnyOverrideSurvivesTheFile(t *testing.T) {
	pieces := rapid.SampledFrom([]string{
		"[", "]", "{", "}", "(", ")", ",", ":", "'", `"`, `\`, " ", "\n", ".", "-", "_", "=", "<<", "#", "e", "x", "u", "0", "1", "None", "inf", "no", "é",
	})
	rapid.Check(t, func(t *rapid.T) {
		var text string
		for _, piece := range rapid.SliceOfN(pieces, 0, 6).Draw(t, "pieces") {
			text += piece
		}
		for _, key := range []string{"LR=", "STEPS=", "NAME=", "RESUME=", "DAY=", "OPT=", "LAYERS=", "OPT", "LAYERS["} {
			checkIsWritten(t, "a.yaml", sample, Edit{Key, key + text})
		}
	})
}

// failer is a test, or a case of a property.
type failer interface {
	Fatalf(format string, args ...any)
}

// checkIsWritten fails if an override is accepted, but its file does not read back as meant.
func checkIsWritten(t failer, name, content string, edit Edit) {
	doc, err := parseFile(name, []byte(content))
	if err != nil {
		t.Fatalf("%v", err)
	}
	_, err = newResolver(Request{File: name, Edits: []Edit{edit}}, doc, nil).resolve()
	if err != nil && strings.HasPrefix(err.Error(), name+" cannot be changed") {
		t.Fatalf("%s: %v", edit.spelling(), err)
	}
}
