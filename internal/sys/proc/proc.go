// Package proc finds a command and becomes it, as env(1) does.
//
// Callers keep main on the main thread (runtime.LockOSThread in init): CPU
// affinity, the signal mask and the parent-death signal belong to a thread.
package proc

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Exit statuses, as in env(1) and the shells.
const (
	StatusOwn       = 125
	StatusCannotRun = 126
	StatusNotFound  = 127
)

// DefaultPath is glibc's, for when PATH is unset as under srun --export=NONE.
const DefaultPath = "/bin:/usr/bin"

// Error is why a command does not run.
type Error struct {
	Reason string
	Status int
}

func (e *Error) Error() string { return e.Reason }

// StatusOf returns the exit status for an error of ours.
func StatusOf(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Status
	}
	return StatusOwn
}

// Explain adds the cure to a failure for want of descriptors, processes or memory.
func Explain(doing string, err error) error {
	return &Error{fmt.Sprintf("cannot %s: %v%s", doing, err, shortage(err)), StatusOwn}
}

func shortage(err error) string {
	switch {
	case errors.Is(err, unix.EMFILE), errors.Is(err, unix.ENFILE):
		return "; raise the limit on open files (ulimit -n), or start fewer workers"
	case errors.Is(err, unix.EAGAIN):
		return "; raise the limit on processes (ulimit -u, or the cgroup's pids.max), or start fewer workers"
	case errors.Is(err, unix.ENOMEM):
		return "; ask for more memory"
	}
	return ""
}

// Find searches path for name as execvp does, but runs nothing, so that a job
// can fail before any rank has started.
func Find(name, path string) (string, error) {
	candidates := []string{name}
	if name != "" && !strings.Contains(name, "/") {
		candidates = nil
		for dir := range strings.SplitSeq(path, ":") {
			if dir == "" {
				dir = "."
			}
			candidates = append(candidates, dir+"/"+name)
		}
	}
	var denied error
	for _, file := range candidates {
		err := runnable(file)
		if err == nil {
			return file, nil
		}
		if denied == nil && !errors.Is(err, unix.ENOENT) && (len(candidates) == 1 || !errors.Is(err, unix.ENOTDIR)) {
			denied = failure(file, err)
		}
	}
	if denied != nil {
		return "", denied
	}
	return "", &Error{fmt.Sprintf("command %q not found%s", name, hint(name, path)), StatusNotFound}
}

func hint(name, path string) string {
	switch {
	case strings.HasPrefix(name, "-"):
		return "; a flag of srun's or mpirun's goes before rankshim, and one of rankshim's before the --"
	case strings.Contains(name, "="):
		return fmt.Sprintf("; to set a variable, write --env %s", name)
	case name == "" || strings.Contains(name, "/"):
		return ""
	case strings.Contains(name, " "):
		return "; rankshim uses no shell, so give the command as separate words"
	case unix.Access(name, unix.F_OK) == nil:
		return fmt.Sprintf(" in PATH; for the file here, write ./%s or python %[1]s", name)
	}
	return fmt.Sprintf(" in PATH=%.300s", path)
}

type noInterpreter string

func (n noInterpreter) Error() string {
	return fmt.Sprintf("its interpreter %q is not found; mend its #! line", string(n))
}

func runnable(file string) error {
	var stat unix.Stat_t
	if err := unix.Stat(file, &stat); err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return unix.EACCES
	}
	if err := unix.Access(file, unix.X_OK); err != nil {
		return err
	}
	f, err := os.Open(file)
	if err != nil {
		return nil // execute-only
	}
	defer func() { _ = f.Close() }()
	head := make([]byte, 256)
	n, _ := f.Read(head)
	if line, ok := bytes.CutPrefix(head[:n], []byte("#!")); ok {
		line = bytes.TrimLeft(line, " \t")
		if end := bytes.IndexAny(line, " \t\n"); end > 0 && unix.Access(string(line[:end]), unix.F_OK) != nil {
			return noInterpreter(line[:end])
		}
	}
	return nil
}

func failure(file string, err error) *Error {
	e := &Error{fmt.Sprintf("cannot run %s: %v", file, err), StatusCannotRun}
	switch {
	case errors.Is(err, unix.ENOENT) || errors.As(err, new(noInterpreter)):
		e.Status = StatusNotFound
	case errors.Is(err, unix.EACCES):
		e.Reason += "; make it executable, or name its interpreter first"
	}
	return e
}

// Start runs file with run, which is an exec or a spawn. Like execvp, it takes
// a file in no known format for a script of sh.
func Start(file string, argv []string, run func(file string, argv []string) error) error {
	err := run(file, argv)
	if errors.Is(err, unix.ENOEXEC) {
		err = run("/bin/sh", append([]string{"/bin/sh", file}, argv[1:]...))
	}
	switch {
	case err == nil:
		return nil
	case shortage(err) != "": // not the command's fault
		return Explain("start a process", err)
	}
	return failure(file, err)
}

// Exec replaces this process. It returns only on failure.
func Exec(file string, argv, env []string) error {
	restoreSignals()
	// syscall.Exec, unlike the bare call, gives back the RLIMIT_NOFILE that Go raised.
	return Start(file, argv, func(file string, argv []string) error { return syscall.Exec(file, argv, env) })
}
