// A path is a key followed by any of .name, ["name"], ['name'], [name] and [3].
// The unquoted [name] is what is left when a shell eats the quotes. Whether a
// step is a key or an index is told by what it reaches into.

package config

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

type path []string

// parsePath reads a path from the start of text, up to an =, a := after a ],
// or the end.
func parsePath(text string) (p path, rest string, err error) {
	rest = text
	for len(p) == 0 || rest != "" && rest[0] != '=' && !strings.HasPrefix(rest, ":=") {
		if len(p) == maxDepth {
			return nil, "", fmt.Errorf("a path may have %d steps at most; flatten the config", maxDepth)
		}
		var step string
		switch {
		case strings.HasPrefix(rest, "["):
			if step, rest, err = parseSubscript(rest); err != nil {
				return nil, "", err
			}
		case len(p) > 0 && rest[0] != '.':
			return nil, "", errors.New(`only ., [ or = may follow a ], as in a[0].b["c"]=value`)
		default:
			if len(p) > 0 {
				rest = rest[1:]
			}
			end := strings.IndexAny(rest, ".[=")
			if end < 0 {
				end = len(rest)
			}
			step, rest = rest[:end], rest[end:]
			if step == "" {
				return nil, "", errors.New("a key's name is missing; write a path as a.b[0].c")
			}
		}
		p = append(p, step)
	}
	return p, rest, nil
}

func parseSubscript(text string) (step, rest string, err error) {
	s := scanner{text: text, pos: len("[")}
	s.skipSpace()
	if s.atQuote() {
		step, err = s.quoted()
		if err == nil && s.take(']') {
			return step, text[s.pos:], nil
		}
	} else if step, rest, ok := strings.Cut(text[s.pos:], "]"); ok && step != "" {
		return strings.TrimSpace(step), rest, nil
	}
	return "", "", errors.New(`a subscript is empty or not closed; write it as ["name"] or [3]`)
}

func (p path) String() string {
	var b strings.Builder
	for i, step := range p {
		if _, err := strconv.Atoi(step); err == nil {
			b.WriteString("[" + step + "]")
		} else if step == "" || strings.ContainsAny(step, ".[]= ") {
			b.WriteString("[" + strconv.Quote(step) + "]")
		} else if i > 0 {
			b.WriteString("." + step)
		} else {
			b.WriteString(step)
		}
	}
	return b.String()
}
