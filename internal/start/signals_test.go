package start

import (
	"context"
	"os"
	"runtime"
	"syscall"
	"testing"
)

// A signal that is not yet caught kills this test. Process 1 would lose it.
func TestCatchNowLeavesNoGap(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // as on a busy machine, no other goroutine gets ahead
	s := watchSignals(true)
	if err := syscall.Kill(os.Getpid(), syscall.SIGUSR1); err != nil {
		t.Fatal(err)
	}
	<-s.Context.Done()
	if err := context.Cause(s.Context); Status(err) != 138 {
		t.Errorf("want status 138, got %d: %v", Status(err), err)
	}
}
