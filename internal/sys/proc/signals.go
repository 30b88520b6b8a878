package proc

// Go's runtime replaces the signal state that it inherits, so the state is put
// back just before exec. Only a cgo build can see it early enough.

import (
	"cmp"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const sigDefault, sigIgnore = 0, 1

// Outside lists the signals that end a start, and that are passed on to workers.
var Outside = []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2}

// ReleaseSignals lets in USR1 and USR2, which a cgo build holds back from before Go's runtime starts.
func ReleaseSignals() {
	_, blocked, _ := inheritedSignals()
	held := (1<<(syscall.SIGUSR1-1) | 1<<(syscall.SIGUSR2-1)) &^ blocked
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_UNBLOCK, uintptr(unsafe.Pointer(&held)), 0, 8, 0, 0)
}

// FlushSignals returns once the signals that the runtime has caught are on their channels.
func FlushSignals() {
	c := make(chan os.Signal, 1)
	signal.Notify(c, syscall.SIGURG)
	signal.Stop(c) // this waits for that
}

// SignalName gives "SIGTERM", or "signal 35" for one that has no name.
func SignalName(sig syscall.Signal) string {
	return cmp.Or(unix.SignalName(sig), "signal "+strconv.Itoa(int(sig)))
}

// Ignored reports whether this process was started with sig ignored.
func Ignored(sig syscall.Signal) bool {
	ignored, _, known := inheritedSignals()
	return ignored&(1<<(sig-1)) != 0 || !known && signal.Ignored(sig) // Go leaves HUP and INT alone
}

// Unhandle gives sig the action that it will have after exec. Go would
// otherwise swallow a USR1 that nobody has asked for.
func Unhandle(sig syscall.Signal) (undo func()) {
	action := sigaction{sigDefault}
	if Ignored(sig) {
		action = sigaction{sigIgnore}
	}
	before := action.swap(sig)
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
