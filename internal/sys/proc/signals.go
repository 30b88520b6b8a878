package proc

// Go's runtime replaces the signal state that it inherits, so the state is put
// back just before exec. Only a cgo build can see it early enough.

import (
	"cmp"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const sigDefault, sigIgnore = 0, 1

// SignalName gives "SIGTERM", or "signal 35" for one that has no name.
func SignalName(sig syscall.Signal) string {
	return cmp.Or(unix.SignalName(sig), "signal "+strconv.Itoa(int(sig)))
}

// Ignored reports whether this process was started with sig ignored.
func Ignored(sig syscall.Signal) bool {
	ignored, _, _ := inheritedSignals()
	return ignored&(1<<(sig-1)) != 0
}

// Unhandle gives sig the action that it will have after exec. Go would
// otherwise swallow a USR1 that nobody has asked for.
func Unhandle(sig syscall.Signal) (undo func()) {
	if Ignored(sig) {
		return setAction(sig, sigIgnore)
	}
	return SetDefault(sig)
}

// SetDefault gives sig the kernel's default action, in place of Go's.
func SetDefault(sig syscall.Signal) (undo func()) { return setAction(sig, sigDefault) }

func setAction(sig syscall.Signal, handler uintptr) (undo func()) {
	before := (&sigaction{handler}).swap(sig)
	return func() { before.swap(sig) }
}

// sigaction is the kernel's struct, whose first word is the handler.
type sigaction [4]uintptr

func (a *sigaction) swap(sig syscall.Signal) (old sigaction) {
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(a)), uintptr(unsafe.Pointer(&old)), 8, 0, 0)
	return old
}

func restoreSignals() {
	_, blocked, known := inheritedSignals()
	if !known {
		return
	}
	for sig := syscall.Signal(1); sig <= 64; sig++ {
		if Ignored(sig) {
			Unhandle(sig)
		}
	}
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&blocked)), 0, 8, 0, 0)
}
