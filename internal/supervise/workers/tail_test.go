package workers

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// Workers' threads write over each other, so any line may follow any other.
func TestAnyOutputGivesAShortQuoteInBoundedMemory(t *testing.T) {
	var lines []string
	for _, s := range shapes() {
		for _, e := range s.ends {
			all := strings.SplitAfter(e.stderr, "\n")
			lines = slices.Concat(lines, all[:min(len(all), 8)], all[max(0, len(all)-8):])
		}
	}
	lines = append(lines, "\r", strings.Repeat("x", 3*tailBytes))
	dice := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		w := &worker{stderr: new(stream), killedBy: abrt}
		for range dice.IntN(1 << dice.IntN(12)) {
			w.stderr.tail.add([]byte(lines[dice.IntN(len(lines))]))
			if size := len(w.stderr.tail.text); size >= 2*tailBytes {
				t.Fatalf("it keeps %d bytes", size)
			}
		}
		if quoted := w.lastWords(tracebackAge).Stderr; len(quoted) > 100 {
			t.Fatalf("it quotes %d lines", len(quoted))
		}
	}
}

func TestAReasonOutlastsADumpOfAnyLength(t *testing.T) {
	for threads := 1; threads < 400; threads += 7 {
		for _, size := range []int{100, maxLine} {
			var tail Tail
			output := repeat(threads*9, "step {N}") + "\nfree(): invalid pointer\n" + faulthandler("Aborted", threads) + "\n"
			for piece := range slices.Chunk([]byte(output), size) {
				tail.add(piece)
			}
			if !slices.Contains(tail.Lines(), "free(): invalid pointer") {
				t.Fatalf("%d threads, in pieces of %d: got %q", threads, size, tail.Lines())
			}
		}
	}
}

func BenchmarkTail(b *testing.B) {
	for name, text := range map[string]string{
		"log":        repeat(1000, "step {N}: loss 0.51234, lr 0.0003, 1234.5 tokens/s, grad norm 0.9"),
		"dump":       faulthandler("Aborted", 150),
		"addresses":  repeat(1000, " {N}  /usr/lib/libnccl.so(+0x120057) [0x7ff1c18c1057]"),
		"tracebacks": repeat(200, download),
	} {
		b.Run(name, func(b *testing.B) {
			var tail Tail
			data := []byte(text + "\n")
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				tail.add(data)
			}
		})
	}
}
