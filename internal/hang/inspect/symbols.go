// Dynamic symbols, looked up in the loaded image as the dynamic linker does it.
// No file is opened, so a deleted binary or a container's own files make no difference.

package inspect

import "bytes"

const (
	ptLoad, ptDynamic  = 1, 2
	dtHash, dtGNUHash  = 4, 0x6ffffef5
	dtStrtab, dtSymtab = 5, 6

	programHeaderSize, symbolSize = 56, 24
	maxDynamicSize, maxChain      = 4096, 256
)

// An image is a 64-bit, little-endian ELF file in memory.
type image struct {
	memory
	bias                          uint64 // from the file's addresses to the process's
	hash, gnuHash, strtab, symtab uint64
}

// loadImage reads the image whose first page is at base. If there is none, it defines no symbols.
func loadImage(m memory, base uint64) image {
	im := image{memory: m}
	header := m.read(base, 64)
	if !bytes.HasPrefix(header, []byte("\x7fELF\x02\x01")) {
		return im
	}
	segments := m.read(base+header.word(32), header.byte(56)*programHeaderSize)
	var dynamic, size uint64
	for at := 0; at < len(segments); at += programHeaderSize {
		kind, offset, addr := segments.int32(at), segments.word(at+8), segments.word(at+16)
		if kind == ptLoad && offset == 0 {
			im.bias = base - addr
		}
		if kind == ptDynamic {
			dynamic, size = addr, segments.word(at+32)
		}
	}
	entries := m.read(im.bias+dynamic, int(min(size, maxDynamicSize)))
	for at := 0; entries.word(at) != 0; at += 16 {
		addr := entries.word(at + 8)
		if addr < base { // glibc relocates these in place, and musl does not
			addr += im.bias
		}
		switch entries.word(at) {
		case dtHash:
			im.hash = addr
		case dtGNUHash:
			im.gnuHash = addr
		case dtStrtab:
			im.strtab = addr
		case dtSymtab:
			im.symtab = addr
		}
	}
	return im
}

// symbol returns the address of a symbol that the image defines, or 0.
func (im image) symbol(name string) uint64 {
	var candidates []uint64
	switch {
	case im.gnuHash != 0:
		candidates = im.gnuChain(name)
	case im.hash != 0:
		candidates = im.sysvChain(name)
	}
	for _, index := range candidates {
		entry := im.read(im.symtab+index*symbolSize, symbolSize)
		defined := entry.byte(6) != 0 || entry.byte(7) != 0
		if defined && string(im.read(im.strtab+uint64(entry.int32(0)), len(name)+1)) == name+"\x00" {
			return im.bias + entry.word(8)
		}
	}
	return 0
}

func (im image) entry(table, index uint64) uint64 {
	return uint64(uint32(im.read(table+4*index, 4).int32(0)))
}

func (im image) gnuChain(name string) (indexes []uint64) {
	hash := uint32(5381)
	for _, c := range []byte(name) {
		hash = hash*33 + uint32(c)
	}
	count, first, bloomWords := im.entry(im.gnuHash, 0), im.entry(im.gnuHash, 1), im.entry(im.gnuHash, 2)
	buckets := im.gnuHash + 16 + 8*bloomWords
	start := im.entry(buckets, uint64(hash)%max(count, 1))
	for i := start; start != 0 && i < start+maxChain; i++ {
		link := im.entry(buckets, count+i-first)
		if link|1 == uint64(hash|1) {
			indexes = append(indexes, i)
		}
		if link&1 == 1 {
			break
		}
	}
	return indexes
}

func (im image) sysvChain(name string) (indexes []uint64) {
	var hash uint32
	for _, c := range []byte(name) {
		hash = hash<<4 + uint32(c)
		hash = (hash ^ hash>>24&0xf0) & 0x0fffffff
	}
	count := im.entry(im.hash, 0)
	i := im.entry(im.hash, 2+uint64(hash)%max(count, 1))
	for ; i != 0 && len(indexes) < maxChain; i = im.entry(im.hash, 2+count+i) {
		indexes = append(indexes, i)
	}
	return indexes
}
