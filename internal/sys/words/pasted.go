// Web pages, word processors and Windows put characters into text that look like
// a quote, a dash or a space, or like nothing. They are named, never replaced:
// in a prompt or a title they may be meant.

package words

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

// About returns err with the user's text that may have caused it, for Explain. where is such as "line 3".
func About(err error, where, text string) error { return &about{err, where, text} }

type about struct {
	error
	where, text string
}

func (a *about) Unwrap() error { return a.error }

// Explain is an error's message as it leaves the program, with a line on any such character in the text that it is About.
func Explain(err error) string {
	message := err.Error()
	for a, ok := errors.AsType[*about](err); ok; a, ok = errors.AsType[*about](a.error) {
		if odd := Pasted(a.text); odd != "" {
			message = WithHint(message, a.where+" holds "+odd)
		}
	}
	return message
}

// IsPasted reports whether text has such a character.
func IsPasted(text string) bool { return Pasted(text) != "" }

// Pasted names the first such character in text and its cure, or returns "".
// It passes over prose: other alphabets, it’s, and a dash between spaces.
func Pasted(text string) string {
	foreign := strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII && unicode.IsLetter(r) })
	before := '='
	for i, r := range text {
		name, cure := lookalike(r)
		after := text[min(i+len(string(r)), len(text)):]
		switch {
		case name == "":
		case r == '’' && unicode.IsLetter(before):
		case (r == '–' || r == '—') && before == ' ' && strings.HasPrefix(after, " "):
		case foreign && r != '\r' && !strings.ContainsRune("=[", before):
		default:
			return fmt.Sprintf("%s (%U); %s", name, r, cure)
		}
		before = r
	}
	return ""
}

func lookalike(r rune) (name, cure string) {
	switch r {
	case '\r':
		return "a carriage return", "save the script with Unix line endings, as dos2unix does"
	case '“', '”', '„', '‘', '’', '‚':
		return "a curly quote", "retype it as a straight one"
	case '–':
		return "an en dash", "retype it as - or --"
	case '—':
		return "an em dash", "retype it as - or --"
	case '−', '‐', '‑':
		return "a typographic minus or hyphen", "retype it as -"
	case '\u00a0', '\u202f':
		return "a no-break space", "retype it as a plain space"
	case '\u2002', '\u2003', '\u2009', '\u3000':
		return "a typographic space", "retype it as a plain space"
	case '\u200b', '\u200e', '\u200f', '\u2060', '\u00ad':
		return "an invisible character", "retype the word"
	case '\ufeff':
		return "a byte-order mark", "save the file as UTF-8 without one"
	}
	if '！' <= r && r <= '～' {
		return "a full-width character", fmt.Sprintf("retype it as %c", r-'！'+'!')
	}
	return "", ""
}
