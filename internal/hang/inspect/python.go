// CPython's threads and frames. The process runs on while it is read, so every
// length and loop has a bound, and a stack that makes no sense is an error.

package inspect

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/rankshim/rankshim/internal/hang/stall"
)

const (
	maxThreads = 1024
	maxFrames  = 2048 // twice Python's default limit
	// For all the other threads of a process together.
	maxThreadFrames = 4096
)

var (
	errNotPython = errors.New(stall.NotPython)
	errTorn      = errors.New("its stack could not be followed")
	errTooDeep   = fmt.Errorf("its stack has more than %d frames", maxFrames)
)

// An interpreter is the CPython in one process.
type interpreter struct {
	memory
	layout
	runtime uint64
	types   types
	codes   map[uint64]*code // by address
	cached  int              // bytes in codes
}

// types holds the addresses of type objects.
type types struct {
	code, str, bytes, function, integer, float            uint64
	rangeIterator, listIterator, tupleIterator, enumerate uint64
}

// openInterpreter looks for CPython in the image at base.
func openInterpreter(m memory, base uint64) (*interpreter, error) {
	im := loadImage(m, base)
	py := &interpreter{memory: m, runtime: im.symbol("_PyRuntime")}
	if py.runtime == 0 {
		return nil, errNotPython
	}
	minor := minorVersion(im)
	first, last := layouts[0].minor, layouts[len(layouts)-1].minor
	switch {
	case minor < first:
		return nil, fmt.Errorf("this Python is older than 3.%d", first)
	case minor > last:
		return nil, fmt.Errorf("this is Python 3.%d, and the newest known is 3.%d", minor, last)
	case im.symbol("_Py_DecRefShared") != 0:
		return nil, fmt.Errorf("this is a free-threaded build of Python 3.%d", minor)
	case im.symbol("_Py_NegativeRefcount") != 0:
		return nil, fmt.Errorf("this is a debug build of Python 3.%d", minor)
	}
	py.layout = layouts[minor-first]
	if py.mainInterpreter == 0 {
		published := m.read(py.runtime, debugFirstThread+8)
		if !bytes.HasPrefix(published, []byte(debugCookie)) {
			return nil, fmt.Errorf("this is an unknown build of Python 3.%d", minor)
		}
		py.mainInterpreter, py.firstThread = published.int32(debugInterpreter)+8, published.int32(debugFirstThread)
	}
	py.types = types{
		code: im.symbol("PyCode_Type"), str: im.symbol("PyUnicode_Type"), bytes: im.symbol("PyBytes_Type"),
		function: im.symbol("PyFunction_Type"), integer: im.symbol("PyLong_Type"), float: im.symbol("PyFloat_Type"),
		rangeIterator: im.symbol("PyRangeIter_Type"), listIterator: im.symbol("PyListIter_Type"),
		tupleIterator: im.symbol("PyTupleIter_Type"), enumerate: im.symbol("PyEnum_Type"),
	}
	return py, nil
}

// minorVersion knows 3.9 and 3.10, which do not export their number, by functions that they added.
func minorVersion(im image) int {
	version := im.symbol("Py_Version")
	switch {
	case version != 0:
		return im.read(version, 4).byte(2)
	case im.symbol("Py_NewRef") != 0:
		return 10
	case im.symbol("PyCMethod_New") != 0:
		return 9
	}
	return 0
}

// A threadState is a PyThreadState.
type threadState struct {
	id        int // in the process's own pid namespace
	frame     uint64
	exception uint64 // a _PyErr_StackItem
}

// threads lists the main interpreter's threads, of which the main one is last.
// There are none before Python has started and after it has finished.
func (py *interpreter) threads() ([]threadState, error) {
	root := []span{{py.runtime + uint64(py.mainInterpreter), make(block, 8)}}
	if err := py.memory(root); err != nil {
		return nil, err
	}
	var threads []threadState
	for addr := py.word(root[0].data.word(0) + uint64(py.firstThread)); addr != 0; {
		state := py.read(addr, threadSize)
		if state == nil || len(threads) == maxThreads {
			return nil, errTorn
		}
		t := threadState{frame: state.word(py.threadFrame), exception: state.word(py.threadException)}
		if py.minor == 11 || py.minor == 12 {
			t.frame = py.word(t.frame + uint64(py.cframeFrame))
		}
		if py.threadID != 0 {
			t.id = state.int32(py.threadID)
		} else {
			t.id = py.read(state.word(threadHandle)+handleID, 4).int32(0)
		}
		threads, addr = append(threads, t), state.word(threadNext)
	}
	return threads, nil
}

// handling returns the type of the exception in a thread's except or finally block, if any.
func (py *interpreter) handling(t threadState) string {
	value, previous := uint64(0), uint64(8)
	if py.minor <= 10 {
		value, previous = 8, 24
	}
	for item, steps := t.exception, 0; item != 0 && steps < 64; item, steps = py.word(item+previous), steps+1 { // a generator adds one
		name, _, _ := bytes.Cut(py.read(py.word(py.word(py.word(item+value)+objectType)+typeName), 64), []byte{0})
		if len(name) > 0 && string(name) != "NoneType" {
			return string(name)
		}
	}
	return ""
}

// A frame is a call, as it is in memory.
type frame struct {
	addr   uint64
	header block
	code   *code
}

// frames returns the calls from the one at addr outwards.
func (py *interpreter) frames(addr uint64) ([]frame, error) {
	var frames []frame
	var codes []uint64
	for steps := 0; addr != 0; steps++ {
		if len(frames) == maxFrames { // a part of it could be still while the rest moves
			return nil, errTooDeep
		}
		header := py.read(addr, py.frameSlots)
		if header == nil || steps > 4*maxFrames {
			return nil, errTorn
		}
		if py.frameOwner == 0 || header.byte(py.frameOwner) < ownedByC {
			frames = append(frames, frame{addr: addr, header: header})
			codes = append(codes, header.word(py.frameCode)&^1) // 3.14 tags its references
		}
		addr = header.word(py.frameBack)
	}
	for i, header := range py.readEach(codes, codeSize) {
		frames[i].code = py.code(header)
		if frames[i].code == nil {
			return nil, errTorn
		}
	}
	return frames, nil
}

// stack returns a thread's stack, and with counters a hash of its modules' variables.
func (py *interpreter) stack(t threadState, counters bool) (stack []stall.Frame, globals uint64, err error) {
	frames, err := py.frames(t.frame)
	if err != nil {
		return nil, 0, err
	}
	hashes := make([]uint64, len(frames))
	if counters {
		hashes, globals = py.counters(frames), py.globals(frames)
	}
	stack = make([]stall.Frame, 0, len(frames))
	for i, f := range frames {
		// From 3.13 a frame of the interpreter's own lies between __init__ and its caller.
		if f.code.file == "__init__" && f.code.name == "__init__" {
			continue
		}
		line := f.code.lineAt(py.minor, py.offset(f))
		stack = append(stack, stall.Frame{File: f.code.file, Line: line, Function: f.code.name, Counters: hashes[i]})
	}
	return stack, globals, nil
}

// offset returns how many bytes into its code a frame is.
func (py *interpreter) offset(f frame) int {
	switch py.minor {
	case 9:
		return f.header.int32(py.frameInstruction)
	case 10:
		return 2 * f.header.int32(py.frameInstruction)
	}
	return int(f.header.word(py.frameInstruction) - f.header.word(py.frameCode)&^1 - uint64(py.codeBytecode))
}
