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
func Split(s string) ([]string, error) {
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
