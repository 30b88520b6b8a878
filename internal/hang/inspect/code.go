// Code objects: their names, and their tables from instructions to lines.

package inspect

const (
	maxNameLength = 1024
	maxLineTable  = 1 << 20
	maxCached     = 128 << 10 // bytes for each process, beyond the code last read
)

type code struct {
	identity   identity
	file, name string
	lines      block
	locals     int
	stackSize  int

	lastOffset, lastLine int
}

// An identity tells a code object from an earlier one at the same address.
type identity struct {
	file, name, lines uint64
	firstLine         int
}

// code returns the object with this header, or nil if it is no code.
func (py *interpreter) code(header span) *code {
	h := header.data
	if h == nil || h.word(objectType) != py.types.code {
		return nil
	}
	id := identity{h.word(py.codeFile), h.word(py.codeName), h.word(py.codeLines), h.int32(py.codeFirstLine)}
	if c := py.codes[header.addr]; c != nil && c.identity == id {
		return c
	}
	c := &code{identity: id, stackSize: h.int32(py.codeStackSize), lastLine: -1}
	if py.codeLocals != 0 {
		c.locals = h.int32(py.codeLocals)
	}
	var fileOK, nameOK bool
	c.file, fileOK = py.text(id.file)
	c.name, nameOK = py.text(id.name)
	table := py.read(id.lines, bytesData)
	if !fileOK || !nameOK || table.word(objectType) != py.types.bytes {
		return nil
	}
	c.lines = py.read(id.lines+bytesData, int(min(table.word(16), maxLineTable)))
	if py.codes == nil || py.cached > maxCached {
		py.codes, py.cached = map[uint64]*code{}, 0
	}
	py.codes[header.addr] = c
	py.cached += codeSize + len(c.file) + len(c.name) + len(c.lines)
	return c
}

// text reads a str, which has one, two or four bytes for each character.
func (py *interpreter) text(addr uint64) (text string, ok bool) {
	header := py.read(addr, py.asciiHeader)
	state := header.byte(stringState)
	width, compact, ascii := state>>2&7, state&0x20 != 0, state&0x40 != 0
	if header.word(objectType) != py.types.str {
		return "", false
	}
	if !compact || width != 1 && width != 2 && width != 4 {
		return "?", true
	}
	start := py.unicodeHeader
	if ascii {
		start = py.asciiHeader
	}
	length := int(min(header.word(16), maxNameLength))
	data := py.read(addr+uint64(start), length*width)
	runes := make([]rune, length)
	for i, b := range data {
		runes[i/width] |= rune(b) << (i % width * 8)
	}
	return string(runes), data != nil
}

// lineAt returns the line of the instruction at an offset in bytes.
func (c *code) lineAt(minor, offset int) int {
	if c.lastLine < 0 || offset != c.lastOffset {
		delta := deltaFrom311
		if minor <= 10 {
			delta = deltaUpTo310
		}
		c.lastOffset, c.lastLine = offset, max(0, c.identity.firstLine+delta(c.lines, minor, offset))
	}
	return c.lastLine
}

// deltaUpTo310 reads pairs of a length in bytes and a change of line. In 3.9 the
// change comes after those bytes. In 3.10 it comes before, and -128 means no line.
func deltaUpTo310(table block, minor, offset int) (delta int) {
	for at, end := 0, 0; at+1 < len(table) && end <= offset; at += 2 {
		change := int(int8(table[at+1]))
		end += int(table[at])
		if minor == 9 && end <= offset || minor == 10 && change != -128 {
			delta += change
		}
	}
	return delta
}

// deltaFrom311 reads entries that start with a byte 1kkkklll: a kind, and a
// length in instructions less one. No other byte has its top bit set.
func deltaFrom311(table block, _, offset int) (delta int) {
	for at, end := 0, 0; at < len(table) && end <= offset; at++ {
		if table[at]&0x80 == 0 {
			continue
		}
		end += 2 * (int(table[at]&7) + 1)
		switch table[at] >> 3 & 15 {
		case 11:
			delta++
		case 12:
			delta += 2
		case 13, 14:
			delta += signedVarint(table[at+1:])
		}
	}
	return delta
}

// signedVarint reads groups of six bits, lowest first. The lowest bit is the sign.
func signedVarint(data block) int {
	value := 0
	for i, b := range data[:min(len(data), 6)] {
		value |= int(b&63) << (6 * i)
		if b&64 == 0 {
			break
		}
	}
	if value&1 == 1 {
		return -(value >> 1)
	}
	return value >> 1
}
