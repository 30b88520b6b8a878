package control

// Signals from outside. Workers that have had one may be saving a checkpoint, so
// the exit of one must not stop the others. That holds for good after TERM or
// INT, and with --requeue or --save-signal after USR1 or USR2. Trainers often survive the other
// signals, so there it holds only if a worker exits within ten grace periods;
// otherwise the signal is forgotten.

import "time"

// Slurm signals all of a step's processes, but not at one instant.
const (
	signalSkew   = 50 * time.Millisecond // among those of one task
	signalSpread = time.Second           // among tasks
)

// Signal is a Linux signal's number.
type Signal int

// The signals that a task acts on, or sends.
const (
	HUP  Signal = 1
	INT  Signal = 2
	QUIT Signal = 3
	KILL Signal = 9
	USR1 Signal = 10
	USR2 Signal = 12
	TERM Signal = 15
)

var signalNames = [...]string{HUP: "SIGHUP", INT: "SIGINT", QUIT: "SIGQUIT", KILL: "SIGKILL", USR1: "SIGUSR1", USR2: "SIGUSR2",
	TERM: "SIGTERM"}

// String is empty for any other signal.
func (s Signal) String() string {
	if s < 0 || int(s) >= len(signalNames) {
		return ""
	}
	return signalNames[s]
}

// SignalOf returns the signal from outside that an exit status stands for, or 0.
func SignalOf(status int) Signal {
	if sig := Signal(status - 128); sig != KILL && sig.String() != "" {
		return sig
	}
	return 0
}

// IsWarning is true of what schedulers send some time before they take the nodes.
func (s Signal) IsWarning() bool { return s == USR1 || s == USR2 }

func (s Signal) endsJob() bool { return s == TERM || s == INT }

// weight orders the signals, so that a later one never hides a request to end.
func (s Signal) weight() int {
	switch {
	case s.endsJob():
		return 2
	case s.IsWarning():
		return 0
	}
	return 1
}

func (c *Config) warningEnds() bool { return c.Requeue || c.SaveSignal != 0 }

// recentSignal is the outside signal that is in force, if any.
type recentSignal struct {
	signal Signal
	until  time.Duration
}

func (r *recentSignal) note(sig Signal, now time.Duration, cfg *Config) {
	if !r.active(now) || sig.weight() >= r.signal.weight() {
		r.signal = sig
	}
	// Even with no grace, a worker that dies of the signal must be seen to.
	r.until = max(r.until, now+max(10*cfg.Grace, signalSpread))
	if sig.endsJob() || sig.IsWarning() && cfg.warningEnds() {
		r.keep()
	}
}

func (r *recentSignal) active(now time.Duration) bool { return now < r.until }

// keep makes sure that the signal is never forgotten.
func (r *recentSignal) keep() { r.until = never }
