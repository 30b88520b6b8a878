package owner

// The protocol of auth/slurm's daemon, which is defined by Slurm's sack_api.c, from 23.11.

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"strings"
)

const (
	sackVersion = 0x2800 // 23.11's, which later releases accept
	sackCreate  = 64001
	sackVerify  = 64002
)

type sack struct{}

func (sack) sign(daemon io.ReadWriter, text string, reader uint32) (string, error) {
	reply := askSack(daemon, sackCreate, appendString(appendNumbers(nil, reader), text))
	token := strings.TrimSuffix(reply.text(4), "\x00")
	if token == "" {
		return "", errReply
	}
	return token, nil
}

// verify gets only a yes or a no from the daemon. The token is a JWT, and says the rest.
func (sack) verify(daemon io.ReadWriter, token string) (uint32, string, error) {
	reply := askSack(daemon, sackVerify, appendString(nil, token+"\x00"))
	if status := reply.number(4); status != 0 || reply.err != nil { // a no may be just a closed connection
		return 0, "", errors.New("it rejects the token: another user's, or the nodes' keys or clocks differ")
	}
	var claims struct {
		UID     *uint32 `json:"uid"`
		Payload []byte  `json:"payload"`
	}
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return 0, "", errReply
	}
	text, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(text, &claims) != nil || claims.UID == nil {
		return 0, "", errReply
	}
	return *claims.UID, string(claims.Payload), nil
}

func askSack(daemon io.ReadWriter, kind uint32, body []byte) *fields {
	head := appendNumbers(binary.BigEndian.AppendUint16(nil, sackVersion), uint32(8+len(body)), kind)
	_, err := daemon.Write(append(head, body...))
	return &fields{from: daemon, err: err}
}
