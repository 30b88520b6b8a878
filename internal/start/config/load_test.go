package config

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
)

func toUTF16(text string, order binary.AppendByteOrder) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		b = order.AppendUint16(b, unit)
	}
	return string(b)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	endings := func(ending string) func(string) string {
		return func(s string) string { return strings.ReplaceAll(s, "\n", ending) }
	}
	for file, clean := range map[string]string{
		"run.yaml": sample + "TEXT: é😀\n",
		"run.toml": "LR = 1e-3\n[model]\nTEXT = [\"é😀\"]\n",
		"run.json": "{\n \"LR\": 1e-3,\n \"TEXT\": [\"é😀\"]\n}\n",
	} {
		request := func(content string) Request { return Request{File: save(t, file, content), Edits: keys("LR=0.5")} }
		want := resolve(t, request(clean))
		for name, change := range map[string]func(string) string{
			"BOM":              func(s string) string { return "\ufeff" + s },
			"CRLF":             endings("\r\n"),
			"CR":               endings("\r"),
			"trailing spaces":  endings("  \n"),
			"trailing tabs":    endings("\t\n"),
			"tabs on blanks":   endings("\n\t\n"),
			"no final newline": strings.TrimSpace,
			"DOS end mark":     func(s string) string { return s + "\x1a" },
			"UTF-16LE":         func(s string) string { return toUTF16("\ufeff"+s, binary.LittleEndian) },
			"UTF-16BE":         func(s string) string { return toUTF16("\ufeff"+s, binary.BigEndian) },
		} {
			t.Run(file+"/"+name, func(t *testing.T) {
				got := resolve(t, request(change(clean)))
				if got.Digest != want.Digest || !slices.Equal(strings.Fields(string(got.Content)), strings.Fields(string(want.Content))) {
					t.Errorf("got %s\n%s\nwant %s\n%s", got.Digest, got.Content, want.Digest, want.Content)
				}
			})
		}
	}
}

func TestLoad(t *testing.T) {
	for name, c := range map[string]struct{ file, content, want string }{
		"alias":             {"a.yaml", "a: &x [1]\nb: *x", `{"a":[1],"b":[1]}`},
		"own key wins":      {"a.yaml", "a: &x {p: 1, q: 2}\nb: {q: 3, <<: *x}", `{"a":{"p":1,"q":2},"b":{"p":1,"q":3}}`},
		"first merge wins":  {"a.yaml", "<<: [{p: 1}, {p: 2, q: 2}]", `{"p":1,"q":2}`},
		"<< as text":        {"a.yaml", `{"<<": 1, a: <<}`, `{"<<":1,"a":"<<"}`},
		"harmless repeat":   {"a.yaml", "a: 1\na: 1", `{"a":1}`},
		"document marks":    {"a.yaml", "---\na: 1\n...\n---\n", `{"a":1}`},
		"YAML 1.1":          {"a.yaml", "a: [no, On, 010, 08, 1_000, 1:30, 1:30.5, ~, y]", `{"a":[false,true,8,"08",1000,90,90.5,null,"y"]}`},
		"floats and a hash": {"a.yaml", "a: [1e-4, -.5, 1234e567]", `{"a":[1.0e-4,-0.5,"1234e567"]}`},
		"stated types":      {"a.yaml", "a: [!!str 1, !!float 1, !!int '2']", `{"a":["1",1.0,2]}`},
		"JSON escapes":      {"a.json", `{"a": "\ud83d\ude00\/\t"}`, `{"a":"😀/\u0009"}`},
		"Python's JSON":     {"a.json", `{"a": [NaN, -Infinity]}`, `{"a":[NaN,-Infinity]}`},
		"hand-edited JSON":  {"a.json", "// c\n{\t\"a\": [1,], /* c */ \"b\": \"//\",}", `{"a":[1],"b":"//"}`},
		"empty":             {"a.yaml", "# nothing\n", `{}`},
		"empty JSON":        {"a.json", "", `{}`},
		"empty TOML":        {"a.toml", "", `{}`},
		"YAML named TOML":   {"a.toml", "a: 1", `{"a":1}`},
		"JSON named TOML":   {"a.toml", `{"a": 1}`, `{"a":1}`},
		"another extension": {"a.cfg", "a: 1", `{"a":1}`},
	} {
		t.Run(name, func(t *testing.T) {
			root, _, err := Load(save(t, c.file, c.content))
			if err != nil {
				t.Fatal(err)
			}
			if got := Text(root); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestBrokenFiles(t *testing.T) {
	bomb := "a0: &a0 x\n"
	for i := range 12 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	for name, c := range map[string]struct{ file, content, want string }{
		"indentation":      {"a.yaml", "a:\n  b: 1\n  c: 2\n d: 3\ne: 4\n", "a.yaml:4: did not find expected key"},
		"first line":       {"a.yaml", "a: b: c\nd: 1\n", "a.yaml:1: mapping values"},
		"open bracket":     {"a.yaml", "a: 1\nb: [1\nc: 2\n", "a.yaml:2: did not find expected ','"},
		"open quote":       {"a.yaml", "a: 1\nb: 'x\nc: 2\n", "a.yaml:2: found unexpected end"},
		"unknown anchor":   {"a.yaml", "a: 1\nb: *x\nc: 2\n", "a.yaml:2: unknown anchor"},
		"tab":              {"a.yaml", "a:\n\tb: 1\n", "indent with spaces"},
		"Markdown":         {"a.yaml", "```yaml\na: 1\n```\n", "Markdown"},
		"false indent":     {"a.yaml", "a:\n\u00a0\u00a0b: 1\n", `a.yaml:2: "\u00a0\u00a0b" has a blank`},
		"false space":      {"a.yaml", "a:\u00a01\nb: 2\n", "line 1 holds a no-break space"},
		"false last space": {"a.yaml", "a: 1\u00a0\n", "line 1 holds a no-break space"},
		"false wide space": {"a.yaml", "名前:\u3000x\nb: 2\n", "line 1 holds a typographic space"},
		"Latin-1":          {"a.yaml", "a: 1\nb: caf\xe9\n", "a.yaml:2: this is not UTF-8"},
		"two documents":    {"a.yaml", "a: 1\n---\nb: 2\n", "a.yaml:3: a second document"},
		"a list":           {"a.yaml", "- 1\n", "a.yaml:1: the top level is not a map"},
		"template":         {"a.yaml", "a: {{ x }}\n", "a.yaml:1: a list or map is used as a key"},
		"merged number":    {"a.yaml", "<<: 1\n", "can only merge maps"},
		"false tag":        {"a.yaml", "a: !!int x\n", "x is not a valid !!int"},
		"alias bomb":       {"a.yaml", bomb, "more than 200000 values"},
		"long aliases":     {"a.yaml", "a: &a " + strings.Repeat("x", 1<<16) + "\nb: [" + strings.Repeat("*a,", 300) + "]", "16 MiB"},
		"alias in itself":  {"a.yaml", "a: &a [*a]\n", "more than 64 deep"},
		"deep":             {"a.yaml", "a: " + strings.Repeat("[", 65) + strings.Repeat("]", 65), "more than 64 deep"},
		"large":            {"a.yaml", strings.Repeat("#", maxFileSize+1), "a.yaml: it is larger than 1 MiB"},
		"TOML syntax":      {"a.toml", "a = 1\nb = \n", "a.toml:2: this is not valid TOML"},
		"TOML key twice":   {"a.toml", "a = 1\n\na = 2\n", "a.toml:3: this is not valid TOML"},
		"TOML like YAML":   {"a.toml", "a = \"x: y\n", "a.toml:1: this is not valid TOML"},
		"TOML curly":       {"a.toml", "a = “x”\n", "line 1 holds a curly quote"},
		"TOML deep":        {"a.toml", "a = " + strings.Repeat("[", 65) + strings.Repeat("]", 65), "more than 64 deep"},
		"TOML very deep":   {"a.toml", "a = " + strings.Repeat("[", 1<<19), "a.toml:1: "},
		"TOML many":        {"a.toml", "a = [" + strings.Repeat("1,", maxValues) + "]", "more than 200000 values"},
		"TOML misnamed":    {"a.cfg", "b = 1\n", "TOML under a name that ends in .toml"},
		"INI":              {"a.ini", "; c\n[a]\nb = some words\n", "this is INI"},
		"Python":           {"a.py", "lr = 1\n", "this is Python"},
		"XML":              {"a.xml", "<a>1</a>\n", "this is XML"},
		"UTF-16, no mark":  {"a.yaml", toUTF16("a: 1\n", binary.LittleEndian), "save the file as UTF-8"},
		"JSON in Markdown": {"a.json", "```json\n{}\n```\n", "a.json:1: this is a Markdown fence"},
		"TOML in Markdown": {"a.toml", "```toml\na = 1\n```\n", "a.toml:1: this is a Markdown fence"},
		"JSON curly":       {"a.json", "{\n“a”: 1}", "line 2 holds a curly quote"},
		"JSON comma":       {"a.json", "{\n\"a\": 1\n\"b\": 2}", `a.json:3: expected a comma or } at "b"`},
		"JSON word":        {"a.json", "{\n\"a\": x}", "a.json:2: expected a number"},
		"JSON escape":      {"a.json", `{"a": "C:\data"}`, "double the backslash"},
		"JSON lines":       {"a.json", "{}\n{}", "a.json:2: expected the end"},
		"JSON deep":        {"a.json", strings.Repeat("[", 1<<20), "more than 64 deep"},
	} {
		t.Run(name, func(t *testing.T) {
			_, _, err := Load(save(t, c.file, c.content))
			wantError(t, err, c.want)
		})
	}
	_, _, err := Load("absent.yaml")
	wantError(t, err, "cannot read absent.yaml: no such file")
}
