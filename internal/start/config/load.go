// How a file was saved does not matter: UTF-8 or UTF-16, with or without a
// byte-order mark, and any line ending. What would need a guess is refused with
// its line: another encoding, or a second document.

package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/rankshim/rankshim/internal/sys/words"
)

const maxFileSize = 1 << 20

type lineError struct {
	line int
	err  error
}

func (e *lineError) Error() string { return fmt.Sprintf("%d: %v", e.line, e.err) }
func (e *lineError) Unwrap() error { return e.err }

func errorAt(line int, message string) error { return &lineError{line, errors.New(message)} }

// A source is a file's text, as UTF-8 with Unix line endings.
type source struct {
	text      string
	extension string // in lower case
	crlf      bool   // it had Windows's line endings, so its copy does too
}

func (s source) bytes() []byte {
	if s.crlf {
		return []byte(strings.ReplaceAll(s.text, "\n", "\r\n"))
	}
	return []byte(s.text)
}

// Load returns the top-level map of a YAML, JSON or TOML file. The tree holds only
// maps, lists and scalars: aliases and merge keys are resolved, keys are unique
// scalars, and each Tag is the type that Text goes by.
func Load(path string) (root *yaml.Node, warnings []string, err error) {
	doc, err := load(path)
	if err != nil {
		return nil, nil, err
	}
	return doc.values, doc.warnings, nil
}

// TopLevel returns the text of a file's top-level values, with the overrides if that file is the config.
func (r *Result) TopLevel(path string) (map[string]string, error) {
	root := r.after
	if usesOf(r.File, []string{path}) == nil {
		var err error
		if root, _, err = Load(path); err != nil {
			return nil, err
		}
	}
	values := map[string]string{}
	for pair := range slices.Chunk(root.Content, 2) {
		values[pair[0].Value] = Text(pair[1])
	}
	return values, nil
}

func load(path string) (*document, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return parseFile(path, data)
}

// readFile returns the beginning of a file that is too large, with the error.
func readFile(path string) (data []byte, err error) {
	f, err := os.Open(path)
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(f, maxFileSize+1))
		_ = f.Close()
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("cannot read %s: %w", path, cause.Err)
	}
	if len(data) > maxFileSize {
		return data, fmt.Errorf("cannot read %s: it is larger than %d MiB; keep bulk data in a file of its own", path, maxFileSize>>20)
	}
	return data, err
}

func parseFile(path string, data []byte) (*document, error) {
	text, err := decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s:%w", path, err)
	}
	doc, err := source{text, strings.ToLower(filepath.Ext(path)), bytes.Contains(data, []byte("\r\n"))}.parse()
	if err != nil {
		return nil, fmt.Errorf("%s:%w", path, err)
	}
	for _, remarks := range [][]string{doc.warnings, doc.notes} {
		for i := range remarks {
			remarks[i] = path + ":" + remarks[i]
		}
	}
	return doc, nil
}

// parse fails with a lineError.
func (s source) parse() (doc *document, err error) {
	doc = &document{source: s, index: index{}, touched: map[*yaml.Node]bool{}, replaced: map[*yaml.Node][]*yaml.Node{}}
	if err := doc.parseAs(s.extension); err != nil {
		return nil, withLine(err, s.text)
	}
	if doc.tree == nil {
		doc.tree = &yaml.Node{Kind: yaml.MappingNode, Tag: mapTag, Line: 1}
	}
	var e expander
	if doc.values, err = e.copy(doc.tree, 0); err != nil {
		return nil, err
	}
	for _, repeat := range e.repeats {
		doc.warnings = addRemark(doc.warnings, fmt.Sprintf("%d: %s; the last one wins, so remove the other", repeat.line, repeat.err))
	}
	doc.notes = e.notes
	return doc, nil
}

// withLine adds to a syntax error the text of its line, which may have come from a web page.
func withLine(err error, text string) error {
	lines := strings.Split(text, "\n")
	at, ok := errors.AsType[*lineError](err)
	if !ok || at.line < 1 || at.line > len(lines) {
		return err
	}
	line := lines[at.line-1]
	if strings.HasPrefix(line, "```") {
		return errorAt(at.line, "this is a Markdown fence; remove it")
	}
	return aboutLine(err, at.line, line)
}

func aboutLine(err error, number int, text string) error {
	return words.About(err, fmt.Sprint("line ", number), text)
}

// decode returns the file as UTF-8 with Unix line endings.
func decode(data []byte) (string, error) {
	data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data) // what is no text is refused below
	text := strings.TrimLeft(string(data), "\ufeff")
	text = strings.TrimSuffix(text, "\x1a") // DOS's end-of-file mark
	for _, ending := range []string{"\r\r\n", "\r\n", "\r"} {
		text = strings.ReplaceAll(text, ending, "\n")
	}
	number := 0
	for line := range strings.Lines(text) {
		number++
		if !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			return "", errorAt(number, "this is not UTF-8 text, nor UTF-16 with a byte-order mark; save the file as UTF-8")
		}
	}
	return text, nil
}
