package discover

// The least of a PMIx client: connect, publish, look up, finalize, in the "v3"
// encoding. Integers are big-endian, except where PMIx sends raw memory.

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strings"
)

const (
	pmixFinalize, pmixPublish, pmixLookup = 5, 6, 7  // commands
	pmixBool, pmixString, pmixUint64      = 1, 3, 15 // types
	pmixMaxReply                          = 64 << 10
)

var errPMIxReply = errors.New("the PMIx server's reply is malformed; use --rendezvous-dir")

type pmix struct {
	conn  io.ReadWriter
	index uint32 // the server's number for us
	calls uint32
}

// pmixAddr reads "prterun-login-31743@0.2;tcp4://127.0.0.1:57431".
func pmixAddr(uri string) (netip.AddrPort, error) {
	_, rest, _ := strings.Cut(uri, "://")
	return netip.ParseAddrPort(rest)
}

func dialPMIx(uri string) (int, error) {
	addr, err := pmixAddr(uri)
	if err != nil {
		return -1, fmt.Errorf("PMIX_SERVER_URI3=%q has no address", uri)
	}
	fd, err := dialDescriptor(addr.String())
	if err != nil {
		return -1, fmt.Errorf("cannot reach the PMIx server: %w", err)
	}
	return fd, nil
}

type buffer []byte

func (b buffer) u8(n byte) buffer      { return append(b, n) }
func (b buffer) u16(n uint16) buffer   { return binary.BigEndian.AppendUint16(b, n) }
func (b buffer) u32(n uint32) buffer   { return binary.BigEndian.AppendUint32(b, n) }
func (b buffer) raw32(n int) buffer    { return binary.NativeEndian.AppendUint32(b, uint32(n)) }
func (b buffer) text(s string) buffer  { return append(append(b, s...), 0) }
func (b buffer) sized(s string) buffer { return b.u32(uint32(len(s) + 1)).text(s) }

// one is a count of 1, as it precedes an array.
func (b buffer) one() buffer { return b.u32(1).u16(pmixUint64).u32(0).u32(1) }

func command(code byte) buffer { return buffer{}.u32(1).u8(code) }

func (c *pmix) hello(namespace string, rank int, version string) error {
	body := buffer{}.text("native").u32(8).raw32(os.Geteuid()).raw32(os.Getegid()).u8(0).
		text(namespace).u32(uint32(rank)).text(version).text("v3").u8(1).text("hash")
	head := buffer{}.u32(0xffffffff).u32(0xffffffff).raw32(len(body)).u32(0)
	var status int32
	_, err := c.conn.Write(append(head, body...))
	if err == nil {
		err = binary.Read(c.conn, binary.BigEndian, &status)
	}
	if err == nil && status != 0 {
		err = fmt.Errorf("status %d", status)
	}
	if err == nil {
		err = binary.Read(c.conn, binary.BigEndian, &c.index)
	}
	if err != nil {
		return fmt.Errorf("the PMIx server refused us (%w); use --rendezvous-dir", err)
	}
	return nil
}

// call returns the reply's body, after its status.
func (c *pmix) call(body buffer) ([]byte, error) {
	c.calls++
	tag := 100 + c.calls
	if _, err := c.conn.Write(append(buffer{}.u32(c.index).u32(tag).u32(uint32(len(body))).u32(0), body...)); err != nil {
		return nil, fmt.Errorf("lost the PMIx server: %w", err)
	}
	for { // other tags are notices that we did not ask for
		var head struct{ Index, Tag, Size, Pad uint32 }
		err := binary.Read(c.conn, binary.BigEndian, &head)
		if head.Size > pmixMaxReply {
			return nil, errPMIxReply
		}
		reply := make([]byte, head.Size)
		if err == nil {
			_, err = io.ReadFull(c.conn, reply)
		}
		switch {
		case err != nil:
			return nil, fmt.Errorf("lost the PMIx server: %w", err)
		case head.Tag != tag:
		case len(reply) < 8:
			return nil, errPMIxReply
		case binary.BigEndian.Uint32(reply[4:]) != 0:
			return nil, fmt.Errorf("the PMIx server answered with status %d; use --rendezvous-dir",
				int32(binary.BigEndian.Uint32(reply[4:])))
		default:
			return reply[8:], nil
		}
	}
}

func (c *pmix) publish(key, value string) error {
	_, err := c.call(command(pmixPublish).u32(1).u32(uint32(os.Geteuid())).
		one().u32(1).sized(key).u32(0).u16(pmixString).sized(value))
	return err
}

// lookup waits until key has been published.
func (c *pmix) lookup(key string) (string, error) {
	reply, err := c.call(command(pmixLookup).u32(1).u32(uint32(os.Geteuid())).
		one().u32(1).sized(key).one().u32(1).sized("pmix.wait").u32(0).u16(pmixBool).u8(1))
	if err != nil {
		return "", err
	}
	// The publisher's name comes first, and the value last.
	_, value, found := bytes.Cut(reply, buffer{}.sized(key).u16(pmixString))
	if !found || len(value) < 5 || int64(binary.BigEndian.Uint32(value)) != int64(len(value)-4) {
		return "", errPMIxReply
	}
	return string(value[4 : len(value)-1]), nil
}

func (c *pmix) finalize() error {
	_, err := c.call(command(pmixFinalize))
	return err
}
