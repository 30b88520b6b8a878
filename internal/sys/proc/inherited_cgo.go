//go:build cgo

package proc

/*
#include <malloc.h>
#include <signal.h>
#include <stdint.h>
#include <sys/prctl.h>

static uint64_t ignored, blocked, slack;

// Runs before Go's runtime does.
__attribute__((constructor)) static void record(void) {
#ifdef M_ARENA_MAX
	mallopt(M_ARENA_MAX, 1); // or glibc maps a heap for each of Go's threads
#endif
	// Go's monitor thread would wake every 70 microseconds, on cores that other ranks need.
	slack = prctl(PR_GET_TIMERSLACK);
	prctl(PR_SET_TIMERSLACK, 500000UL);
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
static void restore_slack(void) { prctl(PR_SET_TIMERSLACK, slack); }
*/
import "C"

// The monitor has started by now. This is the main thread, from which the trainer inherits.
func init() { C.restore_slack() }

func inheritedSignals() (ignored, blocked uint64, known bool) {
	return uint64(C.get_ignored()), uint64(C.get_blocked()), true
}
