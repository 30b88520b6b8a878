package discover

// Hydra and Flux: rank 0 puts its contact info in the PMI-1 store, and all pass a barrier.

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rankshim/rankshim/internal/sys/waiting"
	"github.com/rankshim/rankshim/internal/sys/words"
)

const pmiMaxLine = 8 << 10

type pmi struct {
	out io.Writer
	in  *bufio.Reader
}

func newPMI(conn io.ReadWriter) *pmi { return &pmi{conn, bufio.NewReaderSize(conn, pmiMaxLine)} }

// call sends request, if there is one, and reads a reply of the kind wanted:
// the fields of "cmd=get_result rc=0 value=V".
func (c *pmi) call(request, want string) ([]string, error) {
	if request != "" {
		if _, err := io.WriteString(c.out, request+"\n"); err != nil {
			return nil, fmt.Errorf("lost the PMI connection (%w); each rank can use PMI only once, else use --rendezvous-dir", err)
		}
	}
	text, err := c.in.ReadSlice('\n')
	if err != nil {
		return nil, fmt.Errorf("lost the PMI connection: %w", err)
	}
	line := strings.Fields(string(text))
	if rc := words.Value(line, "rc"); words.Value(line, "cmd") != want || rc != "" && rc != "0" {
		return nil, fmt.Errorf("PMI answered cmd=%.40q rc=%.10q in place of %s; use --rendezvous-dir", words.Value(line, "cmd"), rc, want)
	}
	return line, nil
}

// share gives every rank the value that one of them passes.
func (c *pmi) share(value string) (string, error) {
	line, err := c.call("cmd=get_my_kvsname", "my_kvsname")
	if err != nil {
		return "", err
	}
	key := "kvsname=" + words.Value(line, "kvsname") + " key=rankshim"
	if value != "" {
		if _, err := c.call("cmd=put "+key+" value="+value, "put_result"); err != nil {
			return "", err
		}
	}
	if _, err := c.call("cmd=barrier_in", "barrier_out"); err != nil {
		return "", err
	}
	line, err = c.call("cmd=get "+key, "get_result")
	return words.Value(line, "value"), err
}

// PMISocket returns the launcher's PMI connection.
func PMISocket() (int, error) {
	fd, err := strconv.Atoi(os.Getenv("PMI_FD"))
	if err == nil {
		_, err = unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
	}
	if err != nil {
		return -1, fmt.Errorf("PMI_FD=%q is not an open socket", os.Getenv("PMI_FD"))
	}
	return fd, nil
}

// pmiProxy names a job of one node without a word of PMI: Hydra's proxy made
// every rank's socket.
func pmiProxy() string {
	fd, _ := PMISocket()
	peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil || peer.Pid == 0 {
		return ""
	}
	return strconv.Itoa(int(peer.Pid))
}

func viaPMI(s *search) (*Route, error) {
	fd, err := PMISocket()
	if err != nil {
		return nil, NoWay{err}
	}
	own := ""
	if s.ID.Rank == 0 {
		own = newContactInfo(s.ID.Node).String()
	}
	text, err := waiting.For(s.Limit, "not every rank has reached the PMI barrier, and it does not say which; "+
		"check that all start under rankshim",
		func(context.Context) (string, error) { return newPMI(descriptor(fd)).share(own) })
	if err != nil {
		return nil, err
	}
	c, err := parseContactInfo(text)
	if err != nil {
		return nil, err
	}
	return c.route("PMI", s.ID.Node, s.ID.Rank == 0), nil
}

// viaHydra adds the relay. Flux needs no finalize, and ends the job at a late one.
func viaHydra(s *search) (*Route, error) {
	p, err := viaPMI(s)
	if err != nil {
		return nil, err
	}
	fd, _ := PMISocket() // viaPMI has used it
	// Also after a failure, or Hydra kills the ranks that have yet to hear of it.
	p.Leave = func() error { return startRelay(fd) }
	return p, nil
}

// AttachPMIPort turns the variables of `mpiexec -pmi-port`, which give no rank or
// size, into Hydra's usual ones. It does nothing under other launchers, or if the
// user has chosen another. It reports whether it has spoken PMI.
func AttachPMIPort(launcher string, limit waiting.Limit) (spoke bool, err error) {
	addr := os.Getenv("PMI_PORT")
	if addr == "" || os.Getenv("PMI_RANK") != "" || os.Getenv("MPI_LOCALRANKID") == "" || launcher != "" && launcher != "hydra" {
		return false, nil
	}
	return waiting.For(limit, "nothing answers at PMI_PORT="+addr+"; if no mpiexec is there, unset it, or use --launcher=none",
		func(context.Context) (bool, error) { return true, attach(addr) })
}

func attach(addr string) error {
	fd, err := dialDescriptor(addr)
	if err != nil {
		return fmt.Errorf("cannot reach PMI_PORT=%q: %w", addr, err)
	}
	c := newPMI(descriptor(fd))
	if _, err := c.call("cmd=initack pmiid="+os.Getenv("PMI_ID"), "initack"); err != nil {
		return err
	}
	var settings []string
	for range 3 { // size, rank and debug
		line, err := c.call("", "set")
		if err != nil {
			return err
		}
		settings = append(settings, line...)
	}
	// The trainer must use this connection: a second one hangs MPI_Init.
	return errors.Join(os.Setenv("PMI_FD", strconv.Itoa(fd)), os.Setenv("PMI_RANK", words.Value(settings, "rank")),
		os.Setenv("PMI_SIZE", words.Value(settings, "size")), os.Unsetenv("PMI_PORT"), os.Unsetenv("PMI_ID"))
}
