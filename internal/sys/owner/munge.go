package owner

// MUNGE's protocol, which is defined by its m_msg.c and has not changed since 2006.

import (
	"bytes"
	"fmt"
	"io"
	"strings"
)

const (
	mungeMagic   = 0x00606D4B
	mungeVersion = 4
	// A reply's type is its request's plus one.
	mungeEncode = 2
	mungeDecode = 4

	mungeUnauthorized = 18 // the token is for another user to verify
)

type munge struct{}

func (munge) sign(daemon io.ReadWriter, text string, reader uint32) (string, error) {
	const defaultCipher, defaultMAC, noZip, noRealm, defaultTTL = 1, 1, 0, 0, 0
	request := appendNumbers([]byte{defaultCipher, defaultMAC, noZip, noRealm}, defaultTTL, reader, anybody)
	reply, err := askMunge(daemon, mungeEncode, appendString(request, text))
	if err != nil {
		return "", err
	}
	token := reply.text(4)
	return strings.TrimSuffix(token, "\x00"), reply.err
}

func (munge) verify(daemon io.ReadWriter, token string) (uint32, string, error) {
	reply, err := askMunge(daemon, mungeDecode, appendString(nil, token+"\x00"))
	if err != nil {
		return 0, "", err
	}
	reply.bytes(3) // cipher, MAC and compression
	reply.text(1)  // realm
	reply.bytes(4) // time to live
	reply.text(1)  // the signer's address
	reply.bytes(8) // the times of signing and of now
	uid := reply.number(4)
	reply.bytes(12) // gid, and who may verify
	text := reply.text(4)
	return uid, text, reply.err
}

// askMunge returns the fields of a successful reply.
func askMunge(daemon io.ReadWriter, kind byte, body []byte) (*fields, error) {
	head := func(kind byte) []byte { return append(appendNumbers(nil, mungeMagic), mungeVersion, kind) }
	const firstTry = 0
	if _, err := daemon.Write(appendString(append(head(kind), firstTry), string(body))); err != nil {
		return nil, err
	}
	message := &fields{from: daemon}
	if got := message.bytes(7); !bytes.HasPrefix(got, head(kind+1)) {
		return nil, errReply
	}
	reply := &fields{from: strings.NewReader(message.text(4))}
	switch code, why := reply.number(1), reply.text(1); code {
	case 0:
		return reply, reply.err
	case mungeUnauthorized:
		return nil, ErrStranger
	default:
		return nil, fmt.Errorf("error %d: %s", code, strings.TrimSuffix(why, "\x00"))
	}
}
