// One parser reads Python literals and JSON files, which differ little. Both
// may have trailing commas and either kind of quote. A literal may have tuples,
// dict(a=1), and unquoted words, since shells eat quotes; a JSON file may have comments,
// and the NaN and Infinity that Python writes.

package config

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

type scanner struct {
	text     string
	json     bool
	pos      int
	newlines int                 // before pos
	spans    map[*yaml.Node]span // for a file
}

func parseLiteral(text string) (*yaml.Node, error) {
	s := scanner{text: text}
	n, err := s.value(0)
	if err == nil && s.take(',') { // 1, 2 is a tuple
		n = &yaml.Node{Kind: yaml.SequenceNode, Tag: listTag, Content: []*yaml.Node{n}}
		_, err = s.items(n, endOfText, 0)
	}
	if err != nil {
		return nil, err
	} else if !s.take(endOfText) {
		return nil, s.expected("the end of the value")
	}
	var e expander
	if n, err = e.copy(n, 0); err != nil {
		return nil, errors.Unwrap(err) // its line says nothing here
	} else if len(e.repeats) > 0 {
		return nil, fmt.Errorf("%w; remove one of them", e.repeats[0].err)
	}
	return n, nil
}

func (d *document) parseJSON() (err error) {
	s := scanner{text: d.text, json: true, spans: map[*yaml.Node]span{}}
	d.format, d.tree, d.spans = formatJSON, nil, s.spans
	if s.take(endOfText) {
		return nil
	}
	d.tree, err = s.value(0)
	if err == nil && !s.take(endOfText) {
		err = s.expected("the end of the file")
	}
	if err != nil {
		return &lineError{s.newlines + 1, err}
	}
	return nil
}

func (s *scanner) value(depth int) (n *yaml.Node, err error) {
	if depth > maxDepth {
		return nil, tooDeep()
	}
	s.skipSpace()
	start := s.pos
	n = &yaml.Node{Kind: yaml.SequenceNode, Tag: listTag, Line: s.newlines + 1}
	switch {
	case !s.json && strings.HasPrefix(s.text[s.pos:], dictCall):
		s.pos += len(dictCall)
		n.Kind, n.Tag = yaml.MappingNode, mapTag
		err = s.keywords(n, depth)
	case s.take('['):
		_, err = s.items(n, ']', depth)
	case s.take('{'):
		n.Kind, n.Tag = yaml.MappingNode, mapTag
		_, err = s.items(n, '}', depth)
	case !s.json && s.take('('):
		var comma bool
		comma, err = s.items(n, ')', depth)
		if !comma && len(n.Content) == 1 {
			n = n.Content[0] // (1) is 1, and (1,) a tuple
		}
	case s.atQuote():
		n.Kind, n.Tag, n.Style = yaml.ScalarNode, strTag, yaml.DoubleQuotedStyle
		n.Value, err = s.quoted()
	default:
		n, err = s.word()
	}
	if s.spans != nil {
		s.spans[n] = span{start, s.pos}
	}
	return n, err
}

// dictCall begins a map that is written as dict(a=1, b=2).
const dictCall = "dict("

// keywords reads the rest of a dictCall into n.
func (s *scanner) keywords(n *yaml.Node, depth int) error {
	for more := true; !s.take(')'); more = s.take(',') {
		if !more {
			return s.expected("a comma or )")
		}
		rest := s.text[s.pos:]
		name := rest[:len(rest)-len(strings.TrimLeftFunc(rest, isNamePart))]
		s.pos += len(name)
		if name == "" || !s.take('=') {
			return s.expected("NAME=VALUE")
		}
		value, err := s.value(depth + 1)
		if err != nil {
			return err
		}
		n.Content = append(n.Content, stated(scalar(strTag, name)), value)
	}
	return nil
}

func isNamePart(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }

// items reads into n up to end, and reports whether it met a comma.
func (s *scanner) items(n *yaml.Node, end, depth int) (comma bool, err error) {
	for more := true; !s.take(end); comma = comma || more {
		if !more && end == endOfText {
			return false, s.expected("a comma")
		} else if !more {
			return false, s.expected(fmt.Sprintf("a comma or %c", end))
		}
		item, err := s.value(depth + 1)
		if err == nil && n.Kind == yaml.MappingNode {
			if !s.take(':') {
				return false, s.expected("a colon")
			}
			n.Content = append(n.Content, item)
			item, err = s.value(depth + 1)
		}
		if err != nil {
			return false, err
		}
		n.Content = append(n.Content, item)
		more = s.take(',')
	}
	return comma, nil
}

func (s *scanner) word() (*yaml.Node, error) {
	stops := ",:[]{}()'\"\n"
	if s.json {
		stops += " \t/"
	}
	word := s.text[s.pos:]
	if end := strings.IndexAny(word, stops); end >= 0 {
		word = word[:end]
	}
	n := bareWord(strings.TrimSpace(word))
	// [1 2] and [2**10] are slips, not strings.
	if n.Tag == strTag && (s.json || n.Value == "" || strings.ContainsAny(n.Value, " \t*+")) {
		return nil, s.expected("a number, a quoted string or another value")
	}
	s.pos += len(word)
	// As if tagged, so that expand keeps the type: no is a string here.
	n.Line, n.Style = s.newlines+1, yaml.TaggedStyle
	return n, nil
}

func (s *scanner) atQuote() bool {
	return s.pos < len(s.text) && (s.text[s.pos] == '"' || s.text[s.pos] == '\'')
}

func (s *scanner) quoted() (string, error) {
	quote := s.text[s.pos]
	var b strings.Builder
	for s.pos++; s.pos < len(s.text) && (!s.json || s.text[s.pos] != '\n'); {
		switch c := s.text[s.pos]; c {
		case quote:
			s.pos++
			return b.String(), nil
		case '\\':
			r, err := s.escape()
			if err != nil {
				return "", err
			}
			b.WriteRune(r)
		default:
			b.WriteByte(c)
			s.pos++
		}
	}
	return "", fmt.Errorf("a string is not closed; add its %c", quote)
}

func (s *scanner) escape() (rune, error) {
	rest := s.text[s.pos:]
	if len(rest) > 1 && (rest[1] == '"' || rest[1] == '\'' || s.json && rest[1] == '/') {
		s.pos += 2
		return rune(rest[1]), nil
	}
	// JSON writes a character beyond U+FFFF as two halves: \ud83d\ude00.
	if len(rest) >= 12 && rest[1] == 'u' && rest[6:8] == `\u` {
		halves, err := strconv.ParseUint(rest[2:6]+rest[8:12], 16, 32)
		if r := utf16.DecodeRune(rune(halves>>16), rune(halves&0xffff)); err == nil && r != utf8.RuneError {
			s.pos += 12
			return r, nil
		}
	}
	r, _, tail, err := strconv.UnquoteChar(rest, 0)
	switch {
	case err == nil && (!s.json || strings.Contains(`\bfnrtu`, rest[1:2])):
		s.pos = len(s.text) - len(tail)
		return r, nil
	case s.json:
		return 0, fmt.Errorf("%s is not an escape; double the backslash", brief(rest[:min(2, len(rest))]))
	}
	s.pos++
	return '\\', nil // Python keeps the backslash of '\d'
}

const endOfText = -1

// take skips white space, then consumes c if it comes next.
func (s *scanner) take(c int) bool {
	s.skipSpace()
	if s.pos == len(s.text) {
		return c == endOfText
	} else if int(s.text[s.pos]) != c {
		return false
	}
	s.pos++
	return true
}

func (s *scanner) skipSpace() {
	for {
		rest := s.text[s.pos:]
		after := strings.TrimLeft(rest, " \t\r\n")
		if s.json && strings.HasPrefix(after, "//") {
			_, after, _ = strings.Cut(after, "\n")
		} else if s.json && strings.HasPrefix(after, "/*") {
			if _, tail, closed := strings.Cut(after[2:], "*/"); closed {
				after = tail
			}
		}
		skipped := rest[:len(rest)-len(after)]
		if skipped == "" {
			return
		}
		s.pos += len(skipped)
		s.newlines += strings.Count(skipped, "\n")
	}
}

func (s *scanner) expected(what string) error {
	if s.pos == len(s.text) {
		return fmt.Errorf("expected %s, but the text ends", what)
	}
	line, _, _ := strings.Cut(s.text[s.pos:], "\n")
	return fmt.Errorf("expected %s at %s", what, brief(line))
}
