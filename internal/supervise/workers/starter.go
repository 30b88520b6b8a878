package workers

// A worker or a check starts as this program under another name, the starter, which
// then execs it. Go's fork waits for the exec, and holds up the whole runtime
// meanwhile. So a program on a dead file server would hang the supervisor for good.

import (
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/rankshim/rankshim/internal/sys/kernelfs"
	"github.com/rankshim/rankshim/internal/sys/proc"
)

// StarterName is the argv[0] under which main must call Starter.
const StarterName = "worker-starter"

const (
	self = "/proc/self/exe"
	// forProgram goes before each of the program's variables, so that none affects the starter.
	forProgram = "FOR_PROGRAM_"
	// running is the first byte of a starter's report. The rest, if any, is why the exec has failed.
	running = "."
)

// Command is a program to run.
type Command struct {
	File      string
	Argv, Env []string
	// If SaveSignal is set, the command starts with USR1 and USR2 ignored, unless that is SaveSignal itself. Slurm sends
	// both to every process. We cannot ignore them ourselves for a child to inherit, or we would miss one.
	SaveSignal syscall.Signal
}

// viaStarter returns the starter's arguments and environment. It reports to a descriptor that it inherits.
func (c Command) viaStarter(report int) (argv, env []string) {
	env = []string{"GOMAXPROCS=1"} // fewer threads count against the limit on processes
	for _, variable := range c.Env {
		env = append(env, forProgram+variable)
	}
	return append([]string{StarterName, strconv.Itoa(report), strconv.Itoa(int(c.SaveSignal)), c.File}, c.Argv...), env
}

// Starter returns only on failure.
func Starter(args []string) int {
	report, _ := strconv.Atoi(args[0])
	save, _ := strconv.Atoi(args[1])
	if report != syscall.Stderr {
		syscall.CloseOnExec(report)
		_ = proc.WriteAll(report, []byte(running))
	}
	for _, sig := range proc.Outside {
		proc.Unhandle(sig)
		if save != 0 && int(sig) != save && (sig == syscall.SIGUSR1 || sig == syscall.SIGUSR2) {
			signal.Ignore(sig)
		}
	}
	var env []string
	for _, variable := range os.Environ() {
		if variable, theirs := strings.CutPrefix(variable, forProgram); theirs {
			env = append(env, variable)
		}
	}
	err := proc.Exec(args[2], args[3:], env)
	_ = proc.WriteAll(report, []byte(err.Error()))
	return proc.StatusOf(err)
}

// startError reads the report of a starter that has ended. It is nil if the program ran.
func startError(report int, status syscall.WaitStatus) error {
	text := make([]byte, pipeBuf)
	n, _ := syscall.Read(report, text)
	switch {
	case n > len(running):
		return &proc.Error{Reason: string(text[len(running):n]), Status: status.ExitStatus()}
	case n <= 0 && (status.ExitStatus() == 2 || status.Signal() == syscall.SIGABRT): // Go's runtime got no threads
		return proc.Explain("start a process", syscall.EAGAIN)
	}
	return nil
}

func isStarter(pid int) bool {
	return strings.HasPrefix(kernelfs.Read(kernelfs.Dir(pid)+"/cmdline"), StarterName+"\x00")
}
