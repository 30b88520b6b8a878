package supervise

// --stdin-rank. Every launcher gives its input to task 0, so if the rank is on
// another task, that one asks for it piece by piece, by way of the coordinator.
// These messages begin with a letter, and control's with a brace.

import (
	"io"
	"os"
	"slices"
	"syscall"

	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/internal/start/spec"
	"github.com/rankshim/rankshim/internal/sys/proc"
)

const (
	wantInput = 'W'
	haveInput = 'D' // followed by data, or by nothing at the end
)

type input struct {
	fd     int // for the worker
	asker  int // on the coordinator's task: who last wanted some
	pieces chan []byte
}

// stdinWorker returns the position of the process that gets the input, or -1.
func stdinWorker(spec *spec.Spec, p roster.TaskPlan) int {
	if spec.StdinRank < 0 {
		return 0
	}
	return slices.IndexFunc(p.Processes, func(process roster.Process) bool {
		return process.Role == roster.Worker && process.Index == spec.StdinRank
	})
}

// remoteInput is false where each task is started by hand, with an input of its own.
func (l *loop) remoteInput() bool {
	return l.spec.StdinRank >= 0 && l.spec.ID.Rank != 0 && !l.spec.Traits.SeparateLogs
}

// discardInput keeps srun, which sends its input to every task, from waiting for
// us to read it. Closing ours would stall the other tasks' input.
func discardInput() { _, _ = io.Copy(io.Discard, os.Stdin) }

// openInput returns the worker's descriptor, which lasts from one attempt to the next.
func (l *loop) openInput() int {
	ends := make([]int, 2)
	if !l.remoteInput() || l.input.pieces != nil || syscall.Pipe2(ends, syscall.O_CLOEXEC) != nil {
		return l.input.fd
	}
	l.input.fd, l.input.pieces = ends[0], make(chan []byte, 1)
	go func() {
		defer func() { _ = syscall.Close(ends[1]) }()
		for {
			l.links.toCoordinator.Send([]byte{wantInput})
			piece := <-l.input.pieces
			if len(piece) == 0 || proc.WriteAll(ends[1], piece) != nil {
				return
			}
		}
	}()
	return l.input.fd
}

// routeInput reports whether a message from a task to the coordinator was about input.
func (l *loop) routeInput(from int, data []byte) bool {
	switch {
	case len(data) > 0 && data[0] == wantInput:
		l.input.asker = from
		l.links.toTasks.SendTo(0, data)
	case len(data) > 0 && data[0] == haveInput:
		l.links.toTasks.SendTo(l.input.asker, data)
	default:
		return false
	}
	return true
}

// sendsInput is false in an open job, where the asker may be anybody. The plan
// refuses such a job, but a false server would not.
func (l *loop) sendsInput() bool {
	id := l.spec.ID
	return l.spec.StdinRank >= 0 && !l.spec.Traits.SeparateLogs && (!l.Group.Open || id.LocalSize == id.Size)
}

// takeInput is the same for a message from the coordinator.
func (l *loop) takeInput(data []byte) bool {
	switch {
	case len(data) > 0 && data[0] == wantInput && l.sendsInput():
		go func() {
			piece := make([]byte, 64<<10)
			n, _ := os.Stdin.Read(piece[1:])
			piece[0] = haveInput
			l.links.toCoordinator.Send(piece[:1+n])
		}()
	case len(data) > 0 && data[0] == haveInput && l.input.pieces != nil:
		l.input.pieces <- data[1:]
	default:
		return false
	}
	return true
}
