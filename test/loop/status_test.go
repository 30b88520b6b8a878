package loop

// --status can be given up, and then costs the job nothing more.

import "testing"

// supervised starts a job, whose run id is then in the file id. It ends when the file go exists.
const supervised = `rankshim --supervise sh -c 'echo $RANKSHIM_RUN_ID >id; until [ -e go ]; do sleep 0.1; done' &
	supervisor=$!; await id; `

func TestStatusEndsOnASignal(t *testing.T) {
	// A shell has its background jobs ignore INT.
	const interrupted = `interrupted() { for signal in INT TERM; do
		env --default-signal=INT rankshim --status "$@" & sleep 1; kill -$signal $!; wait $! 2>/dev/null; echo $signal $?
	done; touch go; }; `
	const want = `^INT 130\nTERM 143\n$`
	cases{
		"while it samples": {interrupted + supervised + `interrupted --sample=10m $(<id); wait`, want},
		"a supervisor that does not answer": {interrupted + supervised +
			`kill -STOP $supervisor; interrupted --sample=10m $(<id); kill -CONT $supervisor; wait`, want},
		"a file server that does not answer": {interrupted +
			`mkdir -p logs/20260101-000000-abcdef; mkfifo logs/20260101-000000-abcdef/events.jsonl; interrupted logs`, want},
		"a Slurm controller that does not answer": {interrupted +
			`printf '#!/bin/sh\nuntil [ -e go ]; do sleep 0.05; done' >squeue; chmod +x squeue; interrupted 7`, want},
	}.check(t)
}

// A supervisor closes the asker's connection only once its samplers have returned. The
// sockets of all tests are in one table, so this test is not run beside others.
func TestASupervisorStopsSamplingWhenTheAskerHasGone(t *testing.T) {
	got := run(t, supervised+`asked() { [ $(grep -c @rankshim/status/ /proc/net/unix) = 2 ]; }
		until rankshim --status $(<id) | grep -q "1 of 1 ranks"; do :; done
		rankshim --status --sample=10m $(<id) & until asked; do sleep 0.05; done
		sleep 3; asked && echo it samples
		kill $!; while asked; do sleep 0.05; done; echo it has stopped
		touch go; wait $supervisor; echo status $?`)
	if want := "it samples\nit has stopped\nstatus 0\n"; got != want {
		t.Errorf("want %q, got %q", want, got)
	}
}
