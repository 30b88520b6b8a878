package proc

// Go's runtime replaces the signal state that it inherits, so the state is put
// back just before exec. Only a cgo build can see it early enough.

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const sigDefault, sigIgnore = 0, 1

// Ignored reports whether this process was started with sig ignored.
func Ignored(sig syscall.Signal) bool {
	ignored, _, _ := inheritedSignals()
	return ignored&(1<<(sig-1)) != 0
}

// Unhandle gives sig the action that it will have after exec. Go would
// otherwise swallow a USR1 that nobody has asked for.
func Unhandle(sig syscall.Signal) {
	action := [4]uintptr{sigDefault} // the kernel's struct sigaction
	if Ignored(sig) {
		action[0] = sigIgnore
	}
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&action)), 0, 8, 0, 0)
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
