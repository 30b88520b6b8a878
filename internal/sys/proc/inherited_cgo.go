//go:build cgo

package proc

/*
#include <signal.h>
#include <stdint.h>

static uint64_t ignored, blocked;

// Runs before Go's runtime does.
__attribute__((constructor)) static void record(void) {
	sigset_t mask;
	sigprocmask(SIG_BLOCK, 0, &mask);
	for (int sig = 1; sig <= 64; sig++) {
		struct sigaction action;
		if (sigaction(sig, 0, &action) == 0 && action.sa_handler == SIG_IGN)
			ignored |= 1ULL << (sig - 1);
		if (sigismember(&mask, sig) == 1)
			blocked |= 1ULL << (sig - 1);
	}
	// Go's runtime would swallow these two; see ReleaseSignals.
	sigemptyset(&mask);
	sigaddset(&mask, SIGUSR1);
	sigaddset(&mask, SIGUSR2);
	sigprocmask(SIG_BLOCK, &mask, 0);
}

static uint64_t get_ignored(void) { return ignored; }
static uint64_t get_blocked(void) { return blocked; }
*/
import "C"

func inheritedSignals() (ignored, blocked uint64, known bool) {
	return uint64(C.get_ignored()), uint64(C.get_blocked()), true
}
