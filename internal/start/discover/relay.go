package discover

// Hydra's relay. A rank that has spoken PMI must finalize, or its exit gets the
// other ranks killed; but after a finalize, MPI_Init dies. We cannot know which
// kind of trainer follows. So a small process keeps the real connection, passes
// on whatever the trainer says, and finalizes for one that never says anything.

import (
	"fmt"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// RelayName is the argv[0] under which main must call Relay.
const RelayName = "rankshim-pmi-relay"

const hydraFD, trainerFD = 3, 4

// startRelay puts the relay behind descriptor fd.
func startRelay(fd int) error {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("cannot start the PMI relay: %w", err)
	}
	defer func() { _, _ = unix.Close(pair[0]), unix.Close(pair[1]) }()
	unix.CloseOnExec(fd)
	pid, err := spawnRelay([]string{RelayName, "detach"}, fd, pair[0])
	if err == nil {
		var status syscall.WaitStatus
		_, err = syscall.Wait4(pid, &status, 0, nil)
		if err == nil && status != 0 {
			err = fmt.Errorf("wait status %d", status)
		}
	}
	if err == nil {
		err = unix.Dup3(pair[1], fd, 0)
	}
	if err != nil {
		return fmt.Errorf("cannot start the PMI relay: %w; use --rendezvous-dir", err)
	}
	return nil
}

func spawnRelay(argv []string, hydra, trainer int) (int, error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return 0, err
	}
	defer func() { _ = null.Close() }()
	return syscall.ForkExec("/proc/self/exe", argv, &syscall.ProcAttr{
		Dir: "/", Env: []string{"GOMAXPROCS=1"}, Sys: &syscall.SysProcAttr{Setsid: true},
		Files: []uintptr{null.Fd(), null.Fd(), null.Fd(), uintptr(hydra), uintptr(trainer)},
	})
}

// Relay is the relay's whole life. It returns the exit status.
func Relay(args []string) int {
	if len(args) > 0 { // start again as an orphan, so that the trainer has no child
		// Nor may the relay hold the launcher's pipes, or a port's claim.
		_ = unix.CloseRange(trainerFD+1, ^uint(0)>>33, unix.CLOSE_RANGE_CLOEXEC)
		if _, err := spawnRelay([]string{RelayName}, hydraFD, trainerFD); err != nil {
			return 1
		}
		return 0
	}
	hydra, trainer := descriptor(hydraFD), descriptor(trainerFD)
	hydraDone := make(chan struct{})
	go func() {
		_, _ = io.Copy(trainer, hydra) // ends at the answer to our own finalize, too
		_ = unix.Shutdown(trainerFD, unix.SHUT_RDWR)
		close(hydraDone)
	}()
	if said, _ := io.Copy(hydra, trainer); said == 0 {
		if _, err := io.WriteString(hydra, "cmd=finalize\n"); err == nil {
			<-hydraDone
		}
	}
	return 0
}
