// Signs that a loop makes progress. A healthy loop can show one stack in every sample, but
// its variables change. Their values leave this file only as a hash.

package inspect

import "github.com/rankshim/rankshim/internal/hang/stall"

const (
	maxLocals, maxStack = 128, 32 // slots of one frame
	maxGlobals          = 2048
	maxModules          = 4

	// Numbers and iterators have their state in the 16 bytes after the object's header.
	counterSize = 32
)

// A slot is a local variable, or a place on a frame's value stack.
type slot struct {
	frame   int
	onStack bool
}

// counters returns a hash for each frame: of its instruction, of where its slots
// point, and of the numbers and loop iterators there.
func (py *interpreter) counters(frames []frame) []uint64 {
	hashes, spans := make([]uint64, len(frames)), make([]span, 0, 2*len(frames))
	for i, f := range frames {
		locals, stack := py.slots(f)
		hashes[i], spans = uint64(py.offset(f)), append(spans, locals, stack)
	}
	if py.memory(spans) != nil {
		return hashes
	}
	count := 0
	for _, s := range spans {
		count += len(s.data) / 8
	}
	slots, addrs := make([]slot, 0, count), make([]uint64, 0, count)
	for i, s := range spans {
		in := slot{i / 2, i%2 == 1}
		for at := 0; at < len(s.data); at += 8 {
			addr := s.data.word(at) &^ 1
			if addr == 0 && in.onStack && py.frameTop == 0 {
				break // the call in progress starts here, and what follows is stale
			}
			hashes[in.frame] = stall.Mix(hashes[in.frame], addr)
			if addr != 0 && addr%8 == 0 {
				slots, addrs = append(slots, in), append(addrs, addr)
			}
		}
	}
	// Before 3.14 a running frame does not say where its stack ends. Slots beyond
	// the end point to freed objects, which other threads reuse. Iterators lie
	// below the call in progress, which starts with a null or a function.
	ended := -1
	for i, object := range py.readEach(addrs, counterSize) {
		in, kind := slots[i], object.data.word(objectType)
		switch {
		case !in.onStack:
			hashes[in.frame] = stall.Mix(hashes[in.frame], py.number(object.data)+py.iterator(object.data))
		case kind == py.types.function && py.frameTop == 0:
			ended = in.frame
		case in.frame != ended:
			hashes[in.frame] = stall.Mix(hashes[in.frame], py.iterator(object.data))
		}
	}
	return hashes
}

// slots returns where a frame's variables and its value stack are.
func (py *interpreter) slots(f frame) (locals, stack span) {
	first := f.addr + uint64(py.frameSlots)
	bottom := first + 8*uint64(f.code.locals)
	if py.frameStack != 0 {
		bottom = f.header.word(py.frameStack)
	}
	depth := min(uint64(f.code.stackSize), maxStack)
	if py.frameTop != 0 {
		depth = min(depth, (f.header.word(py.frameTop)-bottom)/8)
	}
	return span{first, make(block, 8*min((bottom-first)/8, maxLocals))}, span{bottom, make(block, 8*depth)}
}

// number returns a float's bits, or an int's size and lowest digit.
func (py *interpreter) number(object block) uint64 {
	switch object.word(objectType) {
	case py.types.float:
		return object.word(16)
	case py.types.integer:
		return stall.Mix(object.word(16), uint64(object.int32(24)))
	}
	return 0
}

// iterator returns the index, or the next value, of a loop's iterator.
func (py *interpreter) iterator(object block) uint64 {
	// Where a live object counts its references, a freed one has a pointer or zero.
	if references := object.word(0); references == 0 || references > 1<<16 {
		return 0
	}
	switch object.word(objectType) {
	case py.types.rangeIterator, py.types.listIterator, py.types.tupleIterator, py.types.enumerate:
		return object.word(16)
	}
	return 0
}

// globals covers loops at module level, whose variables are in a dict.
func (py *interpreter) globals(frames []frame) (hash uint64) {
	modules := 0
	for _, f := range frames {
		if f.code.name == "<module>" && modules < maxModules {
			hash = stall.Mix(hash, py.dictVersion(f.header.word(py.frameGlobals)))
			modules++
		}
	}
	return hash
}

// dictVersion changes with a dict's values. Up to 3.13 the dict counts its own changes.
func (py *interpreter) dictVersion(addr uint64) (hash uint64) {
	const versionTag, keysPointer = 24, 32                // in PyDictObject
	const log2IndexBytes, entryCount, indexes = 9, 24, 32 // in PyDictKeysObject
	dict := py.read(addr, keysPointer+8)
	if py.minor <= 13 {
		return dict.word(versionTag)
	}
	keys := py.read(dict.word(keysPointer), indexes)
	first := dict.word(keysPointer) + indexes + 1<<keys.byte(log2IndexBytes)
	entries := py.read(first, 16*int(min(keys.word(entryCount), maxGlobals))) // a name and a value each
	var values []uint64
	for at := 8; at < len(entries); at += 16 {
		if entries.word(at) != 0 {
			values = append(values, entries.word(at))
		}
	}
	for _, object := range py.readEach(values, counterSize) {
		hash = stall.Mix(stall.Mix(hash, object.addr), py.number(object.data))
	}
	return hash
}
