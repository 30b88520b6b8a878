package workers

// A failed worker's last words: what to quote, and what to judge it by.

import (
	"cmp"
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
	"github.com/rankshim/rankshim/internal/sys/words"
)

const (
	tailLines      = 10
	afterTraceback = 3  // lines, if many follow it
	withDumps      = 40 // lines at most
	// tempDirLimit is for the error file. The job can do without it, if $TMPDIR does not answer.
	tempDirLimit = time.Second

	abortHead = "  what():  "
)

// lastLines returns where the last count lines are, with the dumps among them. The reason of a C++ abort goes before what follows it.
func lastLines(lines []string, count int) (from, to int) {
	dumped := markDumps(lines)
	for from := range slices.Backward(lines) {
		if !strings.HasPrefix(lines[from], abortHead) {
			continue
		}
		left := tailLines
		for to = from; to < len(lines) && left > 0 && to-from < withDumps; to++ {
			if !dumped[to] {
				left--
			}
		}
		return from, to
	}
	for from = len(lines); from > 0 && count > 0 && len(lines)-from < withDumps; from-- {
		if !dumped[from-1] {
			count--
		}
	}
	return from, len(lines)
}

// quote gives a traceback if there is one, and the last lines. Any reason that stands apart from these goes before them.
func quote(lines []string, t *traceback) []string {
	if t == nil {
		from, to := lastLines(lines, tailLines)
		return slices.Concat(thenGap(reasons(lines[:from])), lines[from:to])
	}
	quoted := slices.Concat(thenGap(t.reasons), t.shortened())
	lines, adjoins := t.after(lines)
	from, to := lastLines(lines, tailLines)
	if len(lines) == 0 || adjoins && from == 0 && to < tailLines {
		return append(quoted, lines[:to]...)
	}
	from, to = lastLines(lines, afterTraceback)
	return slices.Concat(quoted, []string{gap}, reasons(lines[:from]), lines[from:to])
}

func thenGap(lines []string) []string {
	if len(lines) == 0 {
		return nil
	}
	return slices.Concat(lines, []string{gap})
}

func (s *stream) words(age time.Duration) ([]string, *traceback) {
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
	recorded, _ := waiting.Within(tempDirLimit, func() (*traceback, error) { return readErrorFile(w.ErrorFile), nil })
	if recorded != nil && errTraceback != nil {
		recorded.reasons = errTraceback.reasons
	}
	errTraceback = cmp.Or(recorded, errTraceback)

	said := w.evidence(errLines, errTraceback)
	onStdout := errTraceback == nil && outTraceback != nil
	if onStdout || errTraceback == nil && len(errLines) == 0 {
		said = w.evidence(outLines, outTraceback)
	}
	said.Stderr = quote(errLines, errTraceback)
	if onStdout || w.Hide {
		said.Stdout = quote(outLines, outTraceback)
	}
	if lacksNCCLsReason(said.Error) {
		said.Error += quoteWarning(&said.Stderr, errLines) + quoteWarning(&said.Stdout, outLines)
	}
	return said
}

// lacksNCCLsReason is true of an error that has only NCCL's code. The reason is then in NCCL's own log.
func lacksNCCLsReason(text string) bool {
	return words.ContainsAny(text, "unhandled system error", "unhandled cuda error", "ncclInternalError") && !strings.Contains(text, "Last error")
}

// quoteWarning returns NCCL's last warning among lines, on a line of its own, and sees that it is quoted.
func quoteWarning(quoted *[]string, lines []string) string {
	for _, line := range slices.Backward(lines) {
		if !strings.Contains(line, " NCCL WARN ") {
			continue
		}
		if !slices.Contains(*quoted, line) {
			*quoted = slices.Concat([]string{line, gap}, *quoted)
		}
		return "\n" + line
	}
	return ""
}

// evidence picks what the worker is judged by.
func (w *worker) evidence(lines []string, t *traceback) (said control.LastWords) {
	if t != nil {
		lines, _ = t.after(lines)
	}
	from, to := lastLines(lines, tailLines)
	last := strings.Join(lines[from:to], "\n")
	threw := strings.HasPrefix(last, abortHead)
	aborted := threw || w.killedBy == syscall.SIGABRT
	switch {
	case t == nil:
		said.Error, said.Threw = last, threw
	case aborted && last != "" && !t.uncaught: // the trainer may have got over that exception
		said.Error, said.Threw = strings.Join(t.said, "\n")+"\n"+last, threw
	default:
		said.Error, said.Frames = strings.Join(t.said, "\n"), t.frames
	}
	said.Raised = t != nil
	if aborted {
		said.Abort = strings.Join(slices.Concat(reasons(lines[:from]), lines[from:to]), "\n")
	}
	return said
}

// Said returns a function for any goroutine. That gives what a running worker has last written,
// and the exception that it has printed within age, if any.
func (s *Parent) Said(worker int) func(age time.Duration) (lines []string, raised string) {
	w := s.workers[worker]
	return func(age time.Duration) ([]string, string) {
		lines, t := w.stderr.words(age)
		if t == nil {
			if outLines, outTraceback := w.stdout.words(age); outTraceback != nil {
				lines, t = outLines, outTraceback
			}
		}
		if t == nil {
			return quote(lines, nil), ""
		}
		return quote(lines, t), fmt.Sprintf("%.200s", unranked(t.message[0]))
	}
}

// readErrorFile returns the traceback that PyTorch's @record has written, if any.
func readErrorFile(path string) *traceback {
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
	return lastTraceback(shortenDumps(visibleLines(record.Message.ExtraInfo.Callstack)), nil)
}
