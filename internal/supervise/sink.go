package supervise

// A place that output goes to. If it stops taking output, that is said once and
// the rest is dropped: a full disk must not end the training.

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
)

type sink struct {
	name     string
	file     *os.File
	fd       int
	terminal bool
	warn     func(string)

	mu     *sync.Mutex // one for stdout and stderr, which are often one pipe
	failed bool
}

func newSinks(warn func(string)) (stdout, stderr *sink) {
	mu := new(sync.Mutex)
	standard := func(name string, file *os.File, fd int) *sink {
		_, err := unix.IoctlGetTermios(fd, unix.TCGETS)
		return &sink{name: name, file: file, fd: fd, terminal: err == nil, warn: warn, mu: mu}
	}
	return standard("stdout", os.Stdout, 1), standard("stderr", os.Stderr, 2)
}

// openLog returns nil, which takes writes too, if there is no log.
func openLog(path string, warn func(string)) *sink {
	if path == "" {
		return nil
	}
	_ = os.MkdirAll(filepath.Dir(path), 0o777) // the open tells
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		warn(fmt.Sprintf("going on without a log: %v", err))
		return nil
	}
	return &sink{name: path, file: file, warn: warn, mu: new(sync.Mutex)}
}

func (k *sink) write(tag string, data []byte) {
	if k == nil || len(data) == 0 {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if tag != "" {
		data = tagged(tag, data)
	}
	// It is tried every time: a disk may get room again.
	if err := writeLines(k.file, data); err != nil && !k.failed {
		k.failed = true
		k.warn(fmt.Sprintf("output to %s is being lost, but the training goes on: %v", k.name, err))
	}
}

// writeLines writes whole lines in pieces that a pipe takes in one go, in case
// other tasks write to the same one.
func writeLines(file *os.File, data []byte) error {
	const pipeBuf = 4096
	for len(data) > 0 {
		n := len(data)
		if n > pipeBuf {
			if n = bytes.LastIndexByte(data[:pipeBuf], '\n') + 1; n == 0 {
				n = len(data)
			}
		}
		if _, err := file.Write(data[:n]); err != nil {
			return err
		}
		data = data[n:]
	}
	return nil
}

// tagged puts tag before each line, and ends the last.
func tagged(tag string, data []byte) []byte {
	var out []byte
	for len(data) > 0 {
		end := bytes.IndexAny(data, "\r\n") + 1
		if end == 0 {
			return append(append(append(out, tag...), data...), '\n')
		}
		if data[end-1] == '\r' && end < len(data) && data[end] == '\n' {
			end++
		}
		if end > 1 || data[0] == '\n' { // a bare return only goes back to the margin
			out = append(out, tag...)
		}
		out, data = append(out, data[:end]...), data[end:]
	}
	return out
}

func (k *sink) close() {
	if k != nil {
		if err := k.file.Close(); err != nil && !k.failed { // NFS tells of a full disk only now
			k.warn(fmt.Sprintf("output to %s may be lost: %v", k.name, err))
		}
	}
}
