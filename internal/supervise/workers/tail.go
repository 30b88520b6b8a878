package workers

// The end of a worker's output, in bounded memory. A Python traceback says more than
// the lines that follow it, which come from loggers and exit hooks, so the last one is
// kept however much follows. So is whatever stands before a dump, however long the dump.

import (
	"bytes"
	"strings"
	"time"
)

const (
	tailBytes   = 32 << 10
	quotedWidth = 1000 // of a line
	// An older traceback was of an exception that the trainer has handled.
	tracebackAge = 2 * time.Minute
)

// A Tail keeps the end of a stream.
type Tail struct {
	text      []byte
	sawAt     time.Time  // the last head of a traceback
	unread    bool       // text has such a head
	traceback *traceback // the last one that has left text
}

func (t *Tail) add(data []byte) {
	from := max(len(t.text)-len(tracebackHead)+1, 0)
	t.text = append(t.text, data...)
	if hasTraceback(t.text, from) {
		if time.Since(t.sawAt) >= tracebackAge {
			t.traceback = nil
		}
		t.sawAt, t.unread = time.Now(), true
	}
	if len(t.text) < 2*tailBytes {
		return
	}
	if seemsToHaveDump(t.text[len(t.text)-tailBytes:]) {
		t.shortenDumps()
	}
	cut := max(len(t.text)-tailBytes, 0)
	if t.unread && !hasTraceback(t.text, cut) {
		t.traceback, t.unread = lastTraceback(t.lines(), t.traceback), false
	}
	t.text = t.text[:copy(t.text, t.text[cut:])]
}

func (t *Tail) shortenDumps() {
	whole := bytes.LastIndexByte(t.text, '\n') + 1
	lines := shortenDumps(visibleLines(string(t.text[:whole])))
	lines = append(lines, string(t.text[whole:]))
	t.text = append(t.text[:0], strings.Join(lines, "\n")...)
}

func (t *Tail) Write(data []byte) (int, error) {
	t.add(data)
	return len(data), nil
}

// Lines returns what is worth quoting.
func (t *Tail) Lines() []string { return quote(t.words(tracebackAge)) }

func (t *Tail) lines() []string { return shortenDumps(visibleLines(string(t.text))) }

// words returns the lines that are kept, and the last traceback if it is no older than age.
func (t *Tail) words(age time.Duration) ([]string, *traceback) {
	lines := t.lines()
	switch {
	case time.Since(t.sawAt) >= age:
		return lines, nil
	case t.unread:
		return lines, lastTraceback(lines, t.traceback)
	}
	return lines, t.traceback
}

// visibleLines gives the lines as a terminal would have left them.
func visibleLines(text string) (lines []string) {
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, "\r\n")
		line = line[strings.LastIndexByte(line, '\r')+1:]
		if strings.TrimSpace(unranked(line)) != "" {
			lines = append(lines, strings.Clone(line[:min(len(line), quotedWidth)]))
		}
	}
	return lines
}

// unranked takes off the "[rank2]: " that PyTorch puts before each line of a traceback.
func unranked(line string) string {
	mark, rest, found := strings.Cut(line, " ")
	if found && strings.HasPrefix(mark, "[rank") && strings.HasSuffix(mark, "]:") {
		return rest
	}
	return line
}

func indented(line string) bool {
	line = unranked(line)
	return strings.HasPrefix(line, " ") || strings.HasPrefix(line, "\t")
}
