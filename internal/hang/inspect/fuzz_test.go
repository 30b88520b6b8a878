package inspect

import (
	"encoding/binary"
	"testing"

	"github.com/rankshim/rankshim/internal/hang/stall"
)

// Addresses in a made-up process.
const (
	atInterpreter = 0x40 + 0x180*iota
	atThread
	atCFrame
	atFrame
	atCode
	atName
	atLines
	heapSize
)

var fakeTypes = types{code: 1, str: 2, bytes: 3, function: 4, integer: 5, float: 6, rangeIterator: 7}

// fakeHeap has one thread, in a function f on line 7 of the file f.
func fakeHeap(l layout) []byte {
	heap := make([]byte, heapSize)
	for addr, value := range map[int]uint64{
		8: atInterpreter, atInterpreter + 8: atThread, atThread + l.threadFrame: atFrame, atCFrame + l.cframeFrame: atFrame,
		atFrame + l.frameCode: atCode, atCode + objectType: fakeTypes.code, atCode + l.codeFile: atName,
		atCode + l.codeName: atName, atCode + l.codeLines: atLines, atLines + objectType: fakeTypes.bytes,
		atName + objectType: fakeTypes.str, atName + 16: 1, atName + stringState: 0x64, atName + l.asciiHeader: 'f',
	} {
		binary.LittleEndian.PutUint64(heap[addr:], value)
	}
	heap[atCode+l.codeFirstLine], heap[atCode+l.codeStackSize] = 7, 4
	if l.minor == 11 || l.minor == 12 {
		binary.LittleEndian.PutUint64(heap[atThread+l.threadFrame:], atCFrame)
	}
	return heap
}

// endless repeats heap at every address but 0, so that no wild pointer or length
// ends a loop by luck. It fails the test if too much is read.
func endless(t *testing.T, heap []byte) memory {
	reads := 0
	return func(spans []span) error {
		for i, s := range spans {
			reads++
			if reads > 200_000 || len(s.data) > maxLineTable {
				t.Fatalf("read %d, of %d bytes", reads, len(s.data))
			}
			if s.addr == 0 || len(heap) == 0 {
				spans[i].data = nil
				continue
			}
			for n := copy(s.data, heap[s.addr%uint64(len(heap)):]); n < len(s.data); {
				n += copy(s.data[n:], heap)
			}
		}
		return nil
	}
}

func readFake(t *testing.T, version uint8, heap []byte) (stall.Process, []stall.Thread) {
	l := layouts[int(version)%len(layouts)]
	l.mainInterpreter, l.firstThread = 8, 8
	p := process{python: &interpreter{memory: endless(t, heap), layout: l, types: fakeTypes}}
	var out stall.Process
	others := p.readMain(&out)
	return out, p.readOthers(others[:min(len(others), 8)])
}

func TestFakeHeaps(t *testing.T) {
	for i, l := range layouts {
		heap := fakeHeap(l)
		got, _ := readFake(t, uint8(i), heap)
		if s := got.Main.Stack; len(s) != 1 || s[0].Function != "f" || s[0].Line != 7 {
			t.Errorf("3.%d: got %+v", l.minor, got)
		}
		binary.LittleEndian.PutUint64(heap[atFrame+l.frameBack:], atFrame)
		if got, _ = readFake(t, uint8(i), heap); got.NoStacks != errTooDeep.Error() {
			t.Errorf("3.%d: a cycle of frames gave %+v", l.minor, got)
		}
		binary.LittleEndian.PutUint64(heap[atThread+threadNext:], atThread)
		if got, _ = readFake(t, uint8(i), heap); got.NoStacks != errTorn.Error() {
			t.Errorf("3.%d: a cycle of threads gave %+v", l.minor, got)
		}
	}
}

func FuzzStacks(f *testing.F) {
	for i, l := range layouts {
		f.Add(uint8(i), fakeHeap(l))
	}
	f.Fuzz(func(t *testing.T, version uint8, heap []byte) {
		got, others := readFake(t, version, heap)
		for _, thread := range append(others, got.Main) {
			for i, frame := range thread.Stack {
				if i >= maxFrames || len(frame.File) > 4*maxNameLength || len(frame.Function) > 4*maxNameLength || frame.Line < 0 {
					t.Fatalf("frame %d is %+v", i, frame)
				}
			}
		}
	})
}

func FuzzSymbols(f *testing.F) {
	for _, table := range []uint64{dtHash, dtGNUHash} {
		elf := make([]byte, 512)
		copy(elf, "\x7fELF\x02\x01")
		for addr, value := range map[int]uint64{
			32: 64, 56: 2, 64: ptLoad, 120: ptDynamic, 136: 192, 152: 64,
			192: table, 200: 256, 208: dtSymtab, 216: 320, 224: dtStrtab, 232: 400,
			256: 1<<32 | 1, 264: 1<<32 | 1, 280: 1, 344: 1 << 48, 352: 8,
		} {
			binary.LittleEndian.PutUint64(elf[addr:], value)
		}
		copy(elf[400:], "_PyRuntime")
		f.Add(elf)
	}
	f.Fuzz(func(t *testing.T, elf []byte) {
		py, err := openInterpreter(endless(t, elf), uint64(len(elf)))
		if (py == nil) == (err == nil) {
			t.Fatalf("got %v and %v", py, err)
		}
	})
}
