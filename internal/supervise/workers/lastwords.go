package workers

// A failed worker's last words. A Python traceback says more than the lines that
// follow it, which come from loggers and exit hooks, so the last one is kept
// however much follows. The same goes for the reason of a C++ abort.

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/sys/waiting"
)

const (
	tailBytes      = 32 << 10
	tailLines      = 10
	tracebackLines = 40
	quotedWidth    = 1000 // of a line
	// An older traceback was of an exception that the trainer has handled.
	tracebackAge = 2 * time.Minute
	// tempDirLimit is for the error file. The job can do without it, if $TMPDIR does not answer.
	tempDirLimit = time.Second

	tracebackHead = "Traceback (most recent call last):"
	abortHead     = "  what():  "
)

// A Tail keeps the end of a stream.
type Tail struct {
	text      []byte
	sawAt     time.Time // the last head of a traceback
	unread    bool      // text has one that was not looked at
	traceback []string
}

func (t *Tail) add(data []byte) {
	from := max(len(t.text)-len(tracebackHead)+1, 0)
	t.text = append(t.text, data...)
	if bytes.Contains(t.text[from:], []byte(tracebackHead)) {
		t.sawAt, t.unread = time.Now(), true
	}
	if len(t.text) < 2*tailBytes {
		return
	}
	kept := t.text[len(t.text)-tailBytes:]
	if t.unread && !bytes.Contains(kept, []byte(tracebackHead)) {
		t.findTraceback()
	}
	t.text = t.text[:copy(t.text, kept)]
}

func (t *Tail) Write(data []byte) (int, error) {
	t.add(data)
	return len(data), nil
}

// Lines returns what is worth quoting.
func (t *Tail) Lines() []string { return quote(t.words(tracebackAge)) }

func (t *Tail) findTraceback() {
	if found := lastTraceback(visibleLines(string(t.text))); found != nil {
		t.traceback = found
	}
	t.unread = false
}

// words returns the last lines, and the last traceback if it is no older than age.
func (t *Tail) words(age time.Duration) (lines, traceback []string) {
	if t.unread {
		t.findTraceback()
	}
	if time.Since(t.sawAt) < age {
		traceback = t.traceback
	}
	lines = slices.DeleteFunc(visibleLines(string(t.text)), isNativeFrame)
	for i, line := range slices.Backward(lines) {
		if strings.HasPrefix(line, abortHead) {
			return lines[i:min(len(lines), i+tailLines)], traceback
		}
	}
	return lines[max(0, len(lines)-tailLines):], traceback
}

func isNativeFrame(line string) bool { return strings.HasPrefix(unranked(line), "frame #") }

// visibleLines gives the lines as a terminal would have left them.
func visibleLines(text string) (lines []string) {
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, "\r\n")
		line = line[strings.LastIndexByte(line, '\r')+1:]
		if strings.TrimSpace(line) != "" {
			lines = append(lines, strings.Clone(line[:min(len(line), quotedWidth)]))
		}
	}
	return lines
}

// lastTraceback returns the last one with those that it is chained to. PyTorch
// puts "[rank2]: " before each line, so indentation is taken after that.
func lastTraceback(lines []string) (last []string) {
	for i := 0; i < len(lines); i++ {
		if !strings.Contains(lines[i], tracebackHead) {
			continue
		}
		from := i
		for i++; i < len(lines)-1 && indented(lines[i]); i++ {
		}
		i = min(i, len(lines)-1)
		before := ""
		if from > 0 {
			before = lines[from-1]
		}
		switch {
		case strings.Contains(before, "Exception ignored"): // in a destructor or an exit hook
		case strings.Contains(before, "the above exception") || strings.Contains(before, "The above exception"):
			last = slices.Concat(last, lines[from-1:i+1])
		case strings.Contains(lines[from], "Original Traceback"): // of a data loader's process
			last = slices.Concat(last, lines[from:i+1])
		default:
			last = slices.Clone(lines[from : i+1])
		}
	}
	return last
}

func indented(line string) bool { return strings.HasPrefix(unranked(line), " ") }

func unranked(line string) string {
	if _, rest, ok := strings.Cut(line, "]: "); ok && strings.HasPrefix(line, "[rank") {
		return rest
	}
	return line
}

// quote gives a traceback, shortened in the middle, and the last lines that follow it.
func quote(lines, traceback []string) []string {
	if traceback == nil {
		return lines
	}
	if len(traceback) > tracebackLines {
		traceback = slices.Concat(traceback[:tracebackLines/4], []string{"..."}, traceback[len(traceback)-tracebackLines*3/4:])
	}
	for i, line := range slices.Backward(lines) {
		if line == traceback[len(traceback)-1] {
			return slices.Concat(traceback, lines[i+1:])
		}
	}
	if len(lines) == 0 || strings.HasPrefix(lines[0], abortHead) {
		return slices.Concat(traceback, lines)
	}
	return slices.Concat(traceback, []string{"..."}, lines[max(0, len(lines)-3):])
}

func (s *stream) words(age time.Duration) (lines, traceback []string) {
	if s == nil {
		return nil, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tail.words(age)
}

// lastWords quotes stdout only if the user has not seen it, or if the error went
// there, as after 2>&1.
func (w *worker) lastWords(age time.Duration) control.LastWords {
	errLines, errTraceback := w.stderr.words(age)
	outLines, outTraceback := w.stdout.words(age)
	recorded, _ := waiting.Within(tempDirLimit, func() ([]string, error) { return readErrorFile(w.ErrorFile), nil })
	if recorded != nil {
		errTraceback = recorded
	}
	words := control.LastWords{Stderr: quote(errLines, errTraceback)}
	evidence := errLines
	switch {
	case errTraceback != nil:
		evidence, words.Raised = exception(errTraceback, errLines), true
	case outTraceback != nil:
		evidence, words.Raised = exception(outTraceback, outLines), true
		words.Stdout = quote(outLines, outTraceback)
	case len(errLines) == 0:
		evidence = outLines
	}
	if w.Hide {
		words.Stdout = quote(outLines, outTraceback)
	}
	words.Error = strings.Join(evidence, "\n")
	return words
}

// exception returns a traceback without its frames. NCCL gives its reason on later lines.
func exception(traceback, lines []string) []string {
	heads := slices.DeleteFunc(slices.Clone(traceback), indented)
	if last := traceback[len(traceback)-1]; strings.Contains(last, "NCCL") {
		return append(heads, lines[slices.Index(lines, last)+1:]...)
	}
	return heads
}

// Said returns a function for any goroutine. That gives what a running worker has last written,
// and the exception that it has printed within age, if any.
func (s *Parent) Said(worker int) func(age time.Duration) (lines []string, raised string) {
	w := s.workers[worker]
	return func(age time.Duration) ([]string, string) {
		lines, traceback := w.stderr.words(age)
		if outLines, outTraceback := w.stdout.words(age); traceback == nil && outTraceback != nil {
			lines, traceback = outLines, outTraceback
		}
		if traceback == nil {
			return lines, ""
		}
		return quote(lines, traceback), fmt.Sprintf("%.200s", unranked(traceback[len(traceback)-1]))
	}
}

// readErrorFile returns the traceback that PyTorch's @record has written, if any.
func readErrorFile(path string) []string {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	var record struct {
		Message struct {
			ExtraInfo struct {
				Callstack string `json:"py_callstack"`
			} `json:"extraInfo"`
		} `json:"message"`
	}
	_ = json.NewDecoder(io.LimitReader(file, 1<<20)).Decode(&record) // the output will do
	return visibleLines(record.Message.ExtraInfo.Callstack)
}
