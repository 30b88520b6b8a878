// Another process's memory, read with process_vm_readv, which neither stops nor
// signals it. What is read may be torn, stale or hostile.

package inspect

import (
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"
)

// memory fills each span's data, and clears the data of those it cannot read.
type memory func(spans []span) error

type span struct {
	addr uint64
	data block
}

// A block is a copy of some memory. Fields beyond its end are zero, so that an
// unreadable structure is one of null pointers.
type block []byte

func (b block) word(offset int) uint64 {
	if offset < 0 || offset+8 > len(b) {
		return 0
	}
	return binary.LittleEndian.Uint64(b[offset:])
}

func (b block) int32(offset int) int {
	if offset < 0 || offset+4 > len(b) {
		return 0
	}
	return int(int32(binary.LittleEndian.Uint32(b[offset:])))
}

func (b block) byte(offset int) int {
	if offset < 0 || offset >= len(b) {
		return 0
	}
	return int(b[offset])
}

// read returns nil unless all of it can be read. The caller bounds size.
func (m memory) read(addr uint64, size int) block {
	spans := []span{{addr, make(block, size)}}
	if m(spans) != nil {
		return nil
	}
	return spans[0].data
}

func (m memory) word(addr uint64) uint64 { return m.read(addr, 8).word(0) }

// readEach reads the start of many objects at once.
func (m memory) readEach(addrs []uint64, size int) []span {
	spans, all := make([]span, len(addrs)), make(block, size*len(addrs))
	for i, addr := range addrs {
		spans[i] = span{addr, all[i*size:][:size]}
	}
	if m(spans) != nil {
		return make([]span, len(addrs))
	}
	return spans
}

const maxIovecs = 1024 // the kernel's limit

func memoryOf(pid int) memory {
	var local []unix.Iovec
	var remote []unix.RemoteIovec
	return func(spans []span) error {
		defer func() { clear(local[:cap(local)]) }() // or they would keep the copies alive
		for len(spans) > 0 {
			local, remote = local[:0], remote[:0]
			batch := spans[:min(len(spans), maxIovecs)]
			for _, s := range batch {
				if len(s.data) > 0 {
					local = append(local, unix.Iovec{Base: &s.data[0], Len: uint64(len(s.data))})
					remote = append(remote, unix.RemoteIovec{Base: uintptr(s.addr), Len: len(s.data)})
				}
			}
			n, err := unix.ProcessVMReadv(pid, local, remote, 0)
			if err != nil && !errors.Is(err, unix.EFAULT) {
				return err
			}
			// The kernel stops at the first span that it cannot read.
			done := 0
			for n = max(n, 0); done < len(batch) && n >= len(batch[done].data); done++ {
				n -= len(batch[done].data)
			}
			if done < len(batch) {
				batch[done].data = nil
				done++
			}
			spans = spans[done:]
		}
		return nil
	}
}
