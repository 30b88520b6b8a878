package workers

// Finding the Python traceback that tells why a worker has failed.

import (
	"bytes"
	"slices"
	"strings"

	"github.com/rankshim/rankshim/internal/sys/words"
)

const (
	tracebackHead       = "Traceback (most recent call last):"
	nativeTracebackHead = "C++ " + tracebackHead // Paddle's
	tracebackLines      = 40
	messageLines        = 15
)

// A traceback includes those that it is chained to.
type traceback struct {
	reasons []string // from before it, such as a device's assertion
	lines   []string
	said    []string // the lines without the frames
	frames  []string // each with its source; the innermost is last
	message []string // of the last exception, from the line that has its type
	// uncaught says that it reaches the top of the script. A logger's begins where the exception was caught.
	uncaught bool
}

func isTracebackHead(line string) bool {
	return strings.Contains(line, tracebackHead) && !strings.Contains(line, nativeTracebackHead)
}

// hasTraceback looks for a head from an offset on.
func hasTraceback(text []byte, from int) bool {
	for {
		i := bytes.Index(text[from:], []byte(tracebackHead))
		if i < 0 {
			return false
		}
		from += i + len(tracebackHead)
		if !bytes.HasSuffix(text[:from], []byte(nativeTracebackHead)) {
			return true
		}
	}
}

// lastTraceback returns the last one in lines, or else earlier.
func lastTraceback(lines []string, earlier *traceback) *traceback {
	last, start := earlier, -1
	var chain *traceback
	chainStart := 0
	for i := 0; i < len(lines); i++ {
		if !isTracebackHead(lines[i]) {
			continue
		}
		before := ""
		if i > 0 {
			before = lines[i-1]
		}
		switch {
		case chain != nil && linksTracebacks(before):
			chain.lines = append(chain.lines, before)
		case chain != nil && strings.Contains(lines[i], "Original Traceback"): // of a data loader's process
		default:
			chain, chainStart = new(traceback), i
		}
		i += chain.read(lines[i:]) - 1
		ignored := chainStart > 0 && strings.Contains(lines[chainStart-1], "Exception ignored") // in a destructor or an exit hook
		if !ignored && (last == nil || !last.uncaught || !chain.inBackground()) {
			last, start = chain, chainStart
		}
	}
	if start >= 0 {
		last.reasons = reasons(lines[:start])
	}
	return last
}

func linksTracebacks(line string) bool { return strings.Contains(line, "he above exception") }

// read adds the one traceback with which lines begin, and returns its length.
func (t *traceback) read(lines []string) int {
	end := 1
	for ; end < len(lines)-1 && indented(lines[end]); end++ {
		text := strings.TrimSpace(unranked(lines[end]))
		switch {
		case strings.HasPrefix(text, "File "): // at a terminal, colours follow
			t.frames = append(t.frames, text)
			t.uncaught = t.uncaught || end == 1 && words.ContainsAny(text, "<module>", "_run_module_as_main")
		case t.frames != nil:
			t.frames[len(t.frames)-1] += "\n" + text
		}
	}
	end = min(end, len(lines)-1)
	t.message = message(lines[end:])
	end += len(t.message)
	t.lines = append(t.lines, lines[:end]...)
	t.said = append(append(t.said, lines[0]), t.message...)
	return end
}

// inBackground is true of a helper thread's, or a loader's. Those break when the main thread dies, and say so after it.
func (t *traceback) inBackground() bool {
	return t.frames != nil && !strings.Contains(t.frames[0], "/torch/") &&
		words.ContainsAny(t.frames[0], `/threading.py"`, "/multiprocessing/", "/logging/")
}

// message returns the lines of the exception with which lines begin. Nothing marks its end, so it takes those that show a tie.
func message(lines []string) []string {
	lines = lines[:min(len(lines), messageLines)]
	dumped := markDumps(lines)
	lastError := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(unranked(line), "Last error") })
	for i := 1; i < len(lines); i++ {
		line, above := lines[i], strings.TrimSpace(lines[i-1])
		tied := unranked(line) != line || indented(line) || dumped[i] || i <= lastError || strings.HasPrefix(line, "nccl") ||
			strings.HasSuffix(above, ":") && !dumped[i-1] || strings.HasPrefix(line, "Error Message Summary")
		if !tied || isTracebackHead(line) || linksTracebacks(line) || words.ContainsAny(line, "terminate called", abortHead, "Exception ignored") {
			return lines[:i]
		}
	}
	return lines
}

// shortened leaves out the middle of a long one, but for the exceptions of a chain.
func (t *traceback) shortened() []string {
	if len(t.lines) <= tracebackLines {
		return t.lines
	}
	from, to := tracebackLines/4, len(t.lines)-tracebackLines*3/4
	exceptions := slices.DeleteFunc(slices.Clone(t.lines[from:to]), func(line string) bool { return indented(line) || isTracebackHead(line) })
	if len(exceptions) > 0 {
		exceptions = append(exceptions[:min(len(exceptions), tracebackLines/8)], gap)
	}
	return slices.Concat(t.lines[:from], []string{gap}, exceptions, t.lines[to:])
}

// after returns those of lines that follow the traceback.
func (t *traceback) after(lines []string) (rest []string, found bool) {
	for i := len(lines) - len(t.message); i >= 0; i-- {
		if slices.Equal(lines[i:i+len(t.message)], t.message) {
			return lines[i+len(t.message):], true
		}
	}
	return lines, false
}
