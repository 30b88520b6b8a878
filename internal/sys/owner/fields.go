package owner

// Both daemons' messages are made of big-endian numbers, and of strings that follow their length.

import (
	"encoding/binary"
	"errors"
	"io"
)

// anybody, as a uid or gid, lets every user verify a token.
const anybody = ^uint32(0)

var errReply = errors.New("its reply cannot be understood")

func appendNumbers(message []byte, numbers ...uint32) []byte {
	for _, n := range numbers {
		message = binary.BigEndian.AppendUint32(message, n)
	}
	return message
}

func appendString(message []byte, text string) []byte {
	return append(appendNumbers(message, uint32(len(text))), text...)
}

// A fields reads a reply. After the first error, every field is zero.
type fields struct {
	from io.Reader
	err  error
}

func (f *fields) bytes(length uint32) []byte {
	if f.err == nil && length <= maxReply {
		data := make([]byte, length)
		if _, err := io.ReadFull(f.from, data); err == nil {
			return data
		}
	}
	f.err = errReply
	return nil
}

func (f *fields) number(length uint32) (n uint32) {
	for _, b := range f.bytes(length) {
		n = n<<8 | uint32(b)
	}
	return n
}

// text reads a string whose length takes the given number of bytes.
func (f *fields) text(length uint32) string { return string(f.bytes(f.number(length))) }
