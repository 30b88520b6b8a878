// Package ras asks NCCL's RAS service which collectives each process has launched, and on which GPU.
//
// Asking has crashed jobs, above all in NCCL before 2.29. So it is done only for a job that has stalled
// as a whole, and an older NCCL is asked only when the job is about to be ended anyway.
package ras

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"net"
	"strings"
	"time"

	"github.com/rankshim/rankshim/internal/hang/stall"
)

const (
	// Limit is enough for any answer. NCCL gives a silent peer the TIMEOUT below, and 5 s more.
	Limit      = 10 * time.Second
	greetLimit = 2 * time.Second
)

// An exchange is a line that changes nothing in the job, and the start of the answer to it.
type exchange struct{ line, answer string }

var (
	// NCCL refuses the last before 2.28.7, and its text has no stable form.
	greetings = []exchange{{"CLIENT PROTOCOL 2", "SERVER PROTOCOL"}, {"TIMEOUT 4", "OK"}, {"SET FORMAT json", "OK"}}
	// MONITOR came in 2.29. Before that, the answer is "ERROR: Unknown command".
	versionTest = exchange{"MONITOR x", "ERROR: Invalid event group"}
)

// A Service is a connection to one of a job's processes, which answers for all of them.
type Service struct {
	// Safe says that this NCCL is 2.29 or later.
	Safe bool

	conn    net.Conn
	answers *bufio.Reader
}

// Dial does nothing that could harm the job. It takes a trainer's NCCL_RAS_ADDR, which may be empty.
func Dial(addr string) (*Service, error) {
	deadline := time.Now().Add(greetLimit)
	conn, err := net.DialTimeout("tcp", cmp.Or(addr, "localhost:28028"), greetLimit)
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(deadline)
	s := &Service{conn: conn, answers: bufio.NewReader(conn)}
	for _, greeting := range greetings {
		if !s.agrees(greeting) {
			s.Close()
			return nil, errors.New("no answer to " + greeting.line)
		}
	}
	s.Safe = s.agrees(versionTest)
	return s, nil
}

func (s *Service) agrees(e exchange) bool {
	_, _ = io.WriteString(s.conn, e.line+"\n") // a failure shows in the answer
	line, _ := s.answers.ReadSlice('\n')
	return strings.HasPrefix(string(line), e.answer)
}

// Ask may be called once. The answer is not trusted, and may be another job's.
func (s *Service) Ask(limit time.Duration) (*stall.Account, error) {
	_ = s.conn.SetDeadline(time.Now().Add(limit))
	_, _ = io.WriteString(s.conn, "VERBOSE STATUS\n")
	return read(s.answers)
}

// Close hangs up.
func (s *Service) Close() { _ = s.conn.Close() }
