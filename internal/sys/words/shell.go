// Package words holds text helpers with no dependencies.
//
// Split and Quote follow the POSIX shell's quoting and nothing else of it:
// $, `, *, ~, # and ; are ordinary characters, so nothing is ever expanded.
package words

import (
	"errors"
	"fmt"
	"strings"
)

// Split cuts s into words at unquoted white space and removes the quoting.
func Split(s string) ([]string, error) { return split(s, false) }

// SplitOverrides is Split, but a value in brackets, as in KEY=["a", 1] or KEY=dict(a="b"), keeps
// its quotes and spaces.
func SplitOverrides(s string) ([]string, error) { return split(s, true) }

func split(s string, brackets bool) ([]string, error) {
	var (
		words  []string
		word   []byte
		inWord bool // '' is a word, though it adds no byte
		quote  byte
	)
	for i := 0; i < len(s); i++ {
		c := s[i]
		switch {
		case quote != 0 && c == quote:
			quote = 0
		case quote == '\'':
			word = append(word, c)
		case c == '\\' && i+1 < len(s):
			i++
			if s[i] == '\n' {
				continue
			}
			if quote == '"' && !strings.Contains("$`\"\\", s[i:i+1]) {
				word = append(word, c)
			}
			word, inWord = append(word, s[i]), true
		case quote == '"':
			word = append(word, c)
		case c == '\\':
			return nil, errors.New("a backslash ends the text; double it or remove it")
		case c == '\'' || c == '"':
			quote, inWord = c, true
		case c == '=' && brackets:
			length := bracketed(s[i+1:])
			brackets = length >= 0 // or each further = would search the rest again
			end := i + 1 + max(length, 0)
			word, inWord, i = append(word, s[i:end]...), true, end-1
		case c == ' ' || c == '\t' || c == '\n' || c == '\r':
			if inWord {
				words = append(words, string(word))
			}
			word, inWord = word[:0], false
		default:
			word, inWord = append(word, c), true
		}
	}
	if quote != 0 {
		return nil, fmt.Errorf("unterminated %c quote; close it or put a backslash before it", quote)
	}
	if inWord {
		words = append(words, string(word))
	}
	return words, nil
}

// bracketed returns the length of the value in brackets that starts s and ends a
// word. It returns 0 if there is none, or if it was quoted for a shell, as [\"a\"]
// and ['"a"'] are. It returns -1 if the bracket is still open where s ends.
func bracketed(s string) int {
	const space = " \t\r\n"
	if open := strings.TrimPrefix(s, "dict"); open == "" || !strings.Contains("[{(", open[:1]) {
		return 0
	}
	depth, opened := 0, -1 // where the string that we are in began
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case opened >= 0 && c == '\\':
			i++
		case opened >= 0 && c == s[opened]:
			if inner := s[opened+1 : i]; len(inner) > 1 && inner[0] == inner[len(inner)-1] && strings.IndexAny(inner, `'"`) == 0 ||
				len(inner) > 3 && strings.HasPrefix(inner, `\"`) && strings.HasSuffix(inner, `\"`) {
				return 0
			}
			opened = -1
		case opened >= 0:
		case c == '\'' || c == '"':
			opened = i
		case c == '\\', strings.IndexByte(space, c) >= 0 && strings.HasPrefix(s[i+1:], "--"):
			return 0
		case c == '[' || c == '{' || c == '(':
			depth++
		case c == ']' || c == '}' || c == ')':
			depth--
			if depth == 0 && (i+1 == len(s) || strings.IndexByte(space, s[i+1]) >= 0) {
				return i + 1
			} else if depth == 0 {
				return 0
			}
		}
	}
	return -1
}

// Quote returns s as one word that Split, or a shell, reads back as s.
func Quote(s string) string {
	if s != "" && !strings.ContainsFunc(s, needsQuotes) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

func needsQuotes(r rune) bool {
	alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
	return !alphanumeric && !strings.ContainsRune("_-+=:,./@%", r)
}
