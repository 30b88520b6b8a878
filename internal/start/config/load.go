// How a file was saved does not matter: UTF-8 or UTF-16, with or without a
// byte-order mark, and any line ending. What would need a guess is refused with
// its line: another encoding, or a second document.

package config

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sort"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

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

// A document is a file that has been read.
type document struct {
	root            *yaml.Node
	format          format
	header          string // comments that the resolved file must keep
	warnings, notes []string
}

// Load returns the top-level map of a YAML, JSON or TOML file. The tree holds only
// maps, lists and scalars: aliases and merge keys are resolved, keys are unique
// scalars, and each Tag is the type that Text goes by.
func Load(path string) (root *yaml.Node, warnings []string, err error) {
	doc, err := load(path)
	return doc.root, doc.warnings, err
}

func load(path string) (document, error) {
	data, err := readFile(path)
	if err != nil {
		if cause, ok := errors.AsType[*fs.PathError](err); ok {
			err = cause.Err
		}
		return document{}, fmt.Errorf("cannot read %s: %w", path, err)
	}
	doc, err := parse(data, strings.ToLower(filepath.Ext(path)))
	if err != nil {
		return document{}, fmt.Errorf("%s:%w", path, err)
	}
	for _, remarks := range [][]string{doc.warnings, doc.notes} {
		for i := range remarks {
			remarks[i] = path + ":" + remarks[i]
		}
	}
	return doc, nil
}

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("it is larger than %d MiB; keep bulk data in a file of its own", maxFileSize>>20)
	}
	return data, err
}

// parse fails with a lineError.
func parse(data []byte, extension string) (doc document, err error) {
	text, err := decode(data)
	if err != nil {
		return doc, err
	}
	if doc.root, doc.format, err = parseAs(text, extension); err != nil {
		return doc, namePasted(err, text)
	}
	if doc.root == nil {
		doc.root = &yaml.Node{Kind: yaml.MappingNode, Tag: mapTag, Line: 1}
	}
	if doc.format == formatYAML {
		doc.header = hydraHeader(text)
	}
	var e expander
	doc.root, err = e.copy(doc.root, 0)
	for _, repeat := range e.repeats {
		doc.warnings = addRemark(doc.warnings, fmt.Sprintf("%d: %s; the last one wins, so remove the other", repeat.line, repeat.err))
	}
	doc.notes = e.notes
	return doc, err
}

// namePasted finds the cause of a syntax error in text that came from a web page.
func namePasted(err error, text string) error {
	lines := strings.Split(text, "\n")
	if at, ok := errors.AsType[*lineError](err); ok && at.line >= 1 && at.line <= len(lines) {
		if line := lines[at.line-1]; strings.HasPrefix(line, "```") {
			return errorAt(at.line, "this is a Markdown fence; remove it")
		} else if odd := words.Pasted(line); odd != "" {
			return fmt.Errorf("%w; that line holds %s", err, odd)
		}
	}
	return err
}

// decode returns the file as UTF-8 with Unix line endings.
func decode(data []byte) (string, error) {
	text := string(data)
	if len(data) >= 2 && len(data)%2 == 0 {
		// With no byte-order mark, the zero half of an ASCII character tells.
		if bytes.HasPrefix(data, []byte{0xff, 0xfe}) || data[1] == 0 {
			text = fromUTF16(data, binary.LittleEndian)
		} else if bytes.HasPrefix(data, []byte{0xfe, 0xff}) || data[0] == 0 {
			text = fromUTF16(data, binary.BigEndian)
		}
	}
	text = strings.TrimLeft(text, "\ufeff")
	text = strings.TrimSuffix(text, "\x1a") // DOS's end-of-file mark
	for _, ending := range []string{"\r\r\n", "\r\n", "\r"} {
		text = strings.ReplaceAll(text, ending, "\n")
	}
	number := 0
	for line := range strings.Lines(text) {
		if number++; !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			return "", errorAt(number, "this is not UTF-8 or UTF-16 text; save the file as UTF-8")
		}
	}
	return text, nil
}

func fromUTF16(data []byte, order binary.ByteOrder) string {
	units := make([]uint16, len(data)/2)
	_, _ = binary.Decode(data, order, units) // it has as many bytes as they take
	return string(utf16.Decode(units))
}

func parseYAML(text string) (*yaml.Node, error) {
	docs, err := documents(text)
	if err != nil {
		// YAML forbids a tab even on a line that holds nothing else.
		text = regexp.MustCompile(`(?m)^[ \t]+$`).ReplaceAllString(text, "")
		docs, err = documents(text)
	}
	switch {
	case err != nil:
		return nil, locate(text)
	case len(docs) == 0:
		return nil, nil
	case len(docs) > 1:
		return nil, errorAt(docs[1].Line, "a second document starts here; keep one to a file")
	}
	return docs[0], splitColons(docs[0], false)
}

// splitColons reads {a:, b: 1} as PyYAML does, where a is null. The library takes
// the colon for part of the name.
func splitColons(n *yaml.Node, inBrackets bool) error {
	inBrackets = inBrackets || n.Style&yaml.FlowStyle != 0
	for i, child := range n.Content {
		if err := splitColons(child, inBrackets); err != nil {
			return err
		}
		name, colon := strings.CutSuffix(child.Value, ":")
		isKey := n.Kind == yaml.MappingNode && i%2 == 0
		switch {
		case !inBrackets || !colon || child.Kind != yaml.ScalarNode || child.Style&^yaml.TaggedStyle != 0:
		case isKey && (child.Line == n.Line && child.Column == n.Column || !endsAt(child, n.Content[i+1])): // [a:: ] and {a:: 1}
		case isKey:
			child.Value = strings.TrimSpace(name)
		case n.Kind == yaml.SequenceNode:
			key := *child
			key.Value = strings.TrimSpace(name)
			*child = yaml.Node{Kind: yaml.MappingNode, Tag: mapTag, Line: key.Line, Content: []*yaml.Node{&key, scalar(nullTag, "")}}
		default:
			return errorAt(child.Line, brief(child.Value)+" ends in a colon; put it in quotes")
		}
	}
	return nil
}

// endsAt is true if no second colon comes between a key and its value.
func endsAt(key, value *yaml.Node) bool {
	prefixed := key.Anchor != "" || key.Style != 0 // its column is then the prefix's
	return value.Tag == nullTag && value.Value == "" && (prefixed || value.Column == key.Column+utf8.RuneCountInString(key.Value))
}

// documents returns the first two documents that are not empty.
func documents(text string) ([]*yaml.Node, error) {
	var docs []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); len(docs) < 2; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if n := doc.Content[0]; n.Tag != nullTag {
			docs = append(docs, n)
		}
	}
	return docs, nil
}

// locate finds the line of a syntax error. The library names the line where
// the enclosing map began, or one off, or none; the first line at which the
// text fails in the same way is the one to look at.
func locate(text string) error {
	failure := func(text string) string {
		// On its line 0 the library reports a position that moves with the cut.
		if _, err := documents("\n" + text); err != nil {
			return err.Error()
		}
		return ""
	}
	whole, lines := failure(text), strings.SplitAfter(text, "\n")
	at := sort.Search(len(lines)-1, func(i int) bool { return failure(strings.Join(lines[:i+1], "")) == whole })

	problem := strings.TrimPrefix(whole, "yaml: ")
	if strings.HasPrefix(problem, "line ") {
		_, problem, _ = strings.Cut(problem, ": ")
	}
	cure := "check the indentation, quotes and brackets"
	if strings.HasPrefix(strings.TrimLeft(lines[at], " "), "\t") {
		cure = "indent with spaces, not tabs"
	} else if i := slices.IndexFunc(lines[:at+1], hasFalseSpace); i >= 0 {
		cure = fmt.Sprintf("retype the no-break or invisible space on line %d", i+1)
	}
	return errorAt(at+1, brief(problem)+"; "+cure)
}
