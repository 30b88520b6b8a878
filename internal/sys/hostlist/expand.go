// Package hostlist reads and writes the short forms in which launchers list
// hosts and numbers, such as "node[01-03,07],login" and "0-3,6".
//
// A malformed list is an error, also where Slurm itself would guess: a wrong
// guess sends ranks to a host that is not in the job. Every result is bounded,
// since a few bytes of input can describe billions of names.
package hostlist

import (
	"errors"
	"fmt"
	"strings"
)

const (
	maxItems   = 1 << 18 // hosts in a list, or numbers in ranges
	maxNameLen = 255     // the limit of DNS
)

// Expand returns the names in a Slurm host list, in Slurm's order and with any
// repeats. Unlike Slurm 22.05 it accepts a suffix after the last bracket.
// Errors leave it to the caller to quote the list and say where it came from.
func Expand(list string) ([]string, error) {
	return expand(list, parseSpans)
}

// ExpandRegex returns the names in Open MPI 4's OMPI_MCA_orte_node_regex, such
// as "login,node[2:3,1-2]@0(4)". The number before a colon is the count of
// digits, and what follows the @ numbers Open MPI's daemons.
func ExpandRegex(s string) ([]string, error) {
	list, _, _ := strings.Cut(s, "@")
	return expand(list, func(bracket string) ([]span, error) {
		digits, ranges, found := strings.Cut(bracket, ":")
		width, ok := parseNumber(digits)
		if !found || !ok || width > maxNameLen {
			return nil, fmt.Errorf("%.40q does not start with a count of digits, as in [2:1-4]", "["+bracket+"]")
		}
		spans, err := parseSpans(ranges)
		for i := range spans {
			spans[i].width = width
		}
		return spans, err
	})
}

// A bracketParser reads the text between [ and ].
type bracketParser func(string) ([]span, error)

func expand(list string, parse bracketParser) ([]string, error) {
	var names []string
	for entry := range strings.FieldsFuncSeq(markSeparators(list), func(r rune) bool { return r == '\n' }) {
		p, err := parsePattern(entry, parse)
		if err != nil {
			return nil, err
		}
		if len(names)+p.count > maxItems {
			return nil, tooManyHosts()
		}
		for i := range p.count {
			name := p.name(i)
			if len(name) > maxNameLen {
				return nil, nameTooLong()
			}
			names = append(names, name)
		}
	}
	return names, nil
}

// markSeparators turns commas and blanks outside brackets into newlines.
func markSeparators(list string) string {
	marked := []byte(list)
	inBracket := false
	for i, c := range marked {
		switch c {
		case '[', ']':
			inBracket = c == '['
		case ',', ' ', '\t':
			if !inBracket {
				marked[i] = '\n'
			}
		}
	}
	return string(marked)
}

// A pattern is one entry of a list: "r[1-2]n[3,5]" has the texts "r", "n" and
// "" around two brackets.
type pattern struct {
	texts    []string
	brackets [][]string // the numbers of each bracket, padded
	count    int        // how many names it stands for
}

func parsePattern(entry string, parse bracketParser) (pattern, error) {
	p := pattern{count: 1}
	for rest := entry; ; {
		text, after, opened := strings.Cut(rest, "[")
		if strings.Contains(text, "]") {
			return pattern{}, errors.New("a ] has no [ before it")
		}
		if strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == 0x7f }) {
			return pattern{}, fmt.Errorf("host name %.40q holds a control character", text)
		}
		p.texts = append(p.texts, text)
		if !opened {
			return p, nil
		}
		bracket, after, closed := strings.Cut(after, "]")
		if !closed {
			return pattern{}, errors.New("a [ has no ] after it")
		}
		spans, err := parse(bracket)
		if err != nil {
			return pattern{}, err
		}
		n := size(spans)
		if n > maxItems/p.count {
			return pattern{}, tooManyHosts()
		}
		numbers := make([]string, 0, n)
		for _, s := range spans {
			if s.width > maxNameLen {
				return pattern{}, nameTooLong()
			}
			for i := range s.last - s.first + 1 {
				numbers = append(numbers, pad(s.first+i, s.width))
			}
		}
		p.count *= n
		p.brackets = append(p.brackets, numbers)
		rest = after
	}
}

// name returns the i'th name. In Slurm's order the last bracket varies
// fastest, then the first, the second and so on.
func (p pattern) name(i int) string {
	if len(p.brackets) == 0 {
		return p.texts[0]
	}
	last := len(p.brackets) - 1
	fastest := p.brackets[last]
	tail := p.texts[last] + fastest[i%len(fastest)] + p.texts[last+1]
	i /= len(fastest)

	var head strings.Builder
	for k, numbers := range p.brackets[:last] {
		head.WriteString(p.texts[k])
		head.WriteString(numbers[i%len(numbers)])
		i /= len(numbers)
	}
	return head.String() + tail
}

func tooManyHosts() error {
	return fmt.Errorf("the list names more than %d hosts", maxItems)
}

func nameTooLong() error {
	return fmt.Errorf("a host name is longer than %d bytes", maxNameLen)
}
