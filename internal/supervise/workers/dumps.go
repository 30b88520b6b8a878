package workers

// Native code prints one line of reason as it dies, and then a dump: a backtrace, every
// thread's stack, or the same assertion from each thread of a GPU. A dump is cut to a
// few lines, which do not count among the last lines, so that the reason stays in view.

import (
	"bytes"
	"slices"
	"strings"
	"unicode"

	"github.com/rankshim/rankshim/internal/sys/words"
)

const (
	dumpLines   = 3 // from its start
	reasonLines = 3
	gap         = "..."
)

// looksDumped judges a line by itself. A mistake costs little, since a dump's first and last lines are kept.
func looksDumped(line string) bool {
	line = unranked(line)
	text := strings.TrimSpace(line)
	switch {
	case strings.Contains(text, " NCCL WARN "):
		return false
	case text == gap, words.ContainsAny(text, "(most recent call first):", nativeTracebackHead, "], thread: [", " NCCL INFO "):
		return true
	case strings.HasPrefix(text, `File "`): // faulthandler's frame; a traceback's has a comma before "in"
		return !strings.Contains(text, ", in ")
	case strings.HasPrefix(line, "\t"), strings.HasPrefix(text, "goroutine "), strings.HasPrefix(text, "created by "): // Java, Go
		return true
	case strings.HasSuffix(text, ")") && strings.Contains(text, "(") && !strings.Contains(text, " "): // Go's "main.main()"
		return true
	}
	return isNumberedFrame(text) || hasAddress(text) && !complains(text)
}

func complains(text string) bool {
	return words.ContainsAny(strings.ToLower(text), " error", "error:", " fault", " fail", "exception ", "signal ")
}

// isNumberedFrame is true of Paddle's "3   paddle::Run()", Rust's "3: std::rt::start" and gdb's "#3  main ()".
func isNumberedFrame(text string) bool {
	rest := strings.TrimLeft(strings.TrimPrefix(text, "#"), "0123456789")
	named := strings.IndexFunc(strings.TrimSpace(rest), unicode.IsLetter) == 0 // unlike a row of a table
	return rest != text && (strings.HasPrefix(rest, "  ") && named || strings.HasPrefix(rest, ": ") && strings.Contains(rest, "::"))
}

func hasAddress(text string) bool {
	_, number, _ := strings.Cut(text, "0x")
	digits := len(number) - len(strings.TrimLeft(number, "0123456789abcdef"))
	return digits >= 6 || digits > 0 && words.ContainsAny(text, "+0x", "+ 0x", "[0x")
}

// seemsToHaveDump looks at a few lines only, since all of a worker's output passes here.
func seemsToHaveDump(text []byte) bool {
	for piece := range slices.Chunk(text, 4<<10) {
		_, rest, _ := bytes.Cut(piece, []byte("\n"))
		line, _, _ := bytes.Cut(rest, []byte("\n"))
		if looksDumped(string(line[:min(len(line), quotedWidth)])) {
			return true
		}
	}
	return false
}

// markDumps says which lines are part of a dump. An indented line goes with the line above it.
func markDumps(lines []string) []bool {
	dumped := make([]bool, len(lines))
	inTraceback := false
	for i, line := range lines {
		inTraceback = isTracebackHead(line) || inTraceback && indented(line)
		if !inTraceback && !strings.HasPrefix(line, abortHead) {
			dumped[i] = i > 0 && dumped[i-1] && indented(line) || looksDumped(line)
		}
	}
	return dumped
}

// isClutter is true of PyTorch's C++ frames, of faulthandler's list of modules, and of a rule such as "-----".
func isClutter(line string) bool {
	line = unranked(line)
	return strings.HasPrefix(line, "frame #") || strings.HasPrefix(line, "Extension modules: ") || strings.Trim(line, "-=") == ""
}

func shortenDumps(lines []string) (short []string) {
	lines = slices.DeleteFunc(lines, isClutter)
	dumped := markDumps(lines)
	for from := 0; from < len(lines); {
		to := from + 1
		for dumped[from] && to < len(lines) && dumped[to] {
			to++
		}
		short = append(short, shortenDump(lines[from:to])...)
		from = to
	}
	return short
}

// shortenDump keeps the first lines, the last, and the top of the stack of the thread that has crashed.
func shortenDump(dump []string) (short []string) {
	if len(dump) <= dumpLines+2 {
		return dump
	}
	crashed := slices.IndexFunc(dump, func(line string) bool { return strings.HasPrefix(line, "Current thread 0x") })
	for i, line := range dump {
		switch {
		case i < dumpLines, i == len(dump)-1, crashed >= 0 && i >= crashed && i <= crashed+dumpLines:
			short = append(short, line)
		case short[len(short)-1] != gap:
			short = append(short, gap)
		}
	}
	return short
}

// isReason is true of words that native code prints only when it is about to die.
func isReason(line string) bool {
	return words.ContainsAny(line, "ssertion `", "ssertion '", "ssertion failed", "Check failed", abortHead, "panic: ", "panicked at",
		"fault by GPU", "Exception by GPU", "HSA_STATUS_ERROR", "Caught signal", "Segmentation fault", "bus error", "fatal error")
}

// tellsOfSignal is true of the first words of a signal's handler. The reason, if any, is on the line before.
func tellsOfSignal(line string) bool {
	return words.ContainsAny(line, "Fatal Python error", "*** Process received signal", "*** Aborted at", "*** Check failure", "SIGABRT: abort")
}

// reasons finds the last few among lines that are not quoted. Of those that differ only in numbers, it takes the first.
func reasons(lines []string) (found []string) {
	seen := map[string]bool{}
	for i, line := range lines {
		if !isReason(line) && !tellsOfSignal(line) && (i+1 == len(lines) || !tellsOfSignal(lines[i+1])) {
			continue
		}
		wording := strings.Join(strings.FieldsFunc(line, unicode.IsDigit), "")
		if !seen[wording] {
			seen[wording] = true
			found = append(found, line)
		}
	}
	return found[max(0, len(found)-reasonLines):]
}
