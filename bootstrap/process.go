package bootstrap

// The few facts that the environment cannot give. Only this file, starter.go and
// amd.go look at the machine, and whatever they cannot see is simply left unknown.

import (
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/rankshim/rankshim/internal/sys/kernelfs"
)

// Process is what [Detect] and [Visible] look at. [Self] also fills in private
// facts that tell a launcher's variables from those inherited from another job.
type Process struct {
	Env      []string // as from os.Environ
	Hostname string
	Launcher string // use this launcher; empty to detect it

	task *slurmTask // nil outside Slurm, or in another pid namespace
	amd  bool       // the node has AMD's GPU driver

	// These cost more, and are called only where the environment cannot answer.
	starter  func() string // see findStarter
	readFile func(path string) string
	amdGPUs  func() []string // see listAMD
}

// slurmTask describes the process that Slurm started: this one or an ancestor.
type slurmTask struct {
	env   map[string]string // what it was started with
	batch bool              // it is a batch script
	shell bool              // it has a terminal and runs us as one of its jobs
}

// Self describes the calling process.
func Self() Process {
	p := Process{Env: os.Environ(), task: findTask(os.Getenv("SLURM_TASK_PID"))}
	p.Hostname, _ = os.Hostname() // uname cannot fail on Linux
	p.amd = syscall.Access("/dev/kfd", syscall.F_OK) == nil
	p.readFile = func(path string) string {
		text, _ := os.ReadFile(path)
		return string(text)
	}
	p.starter = func() string { return findStarter("/proc", os.Getppid(), onTerminal("self")) }
	if p.amd {
		p.amdGPUs = func() []string { return listAMD("/") }
	}
	return p
}

func findTask(pid string) *slurmTask {
	n, err := strconv.Atoi(pid)
	if err != nil {
		return nil
	}
	task := &slurmTask{env: index(strings.Split(procFile("/proc", pid, "environ"), "\x00"))}
	if task.env["SLURM_TASK_PID"] != pid {
		return nil
	}
	if task.env["SLURM_PROCID"] != "0" {
		return task // scripts and shells are always task 0
	}
	// The parent calls itself "slurmstepd: [41.batch]".
	if stat, ok := kernelfs.ReadStat(kernelfs.Dir(n)); ok {
		task.batch = strings.Contains(kernelfs.Read(kernelfs.Dir(stat.Parent())+"/cmdline"), ".batch]")
	}
	group, _ := syscall.Getpgid(n)
	task.shell = onTerminal(pid) && group != syscall.Getpgrp()
	return task
}

func onTerminal(pid string) bool {
	stdin, _ := os.Readlink("/proc/" + pid + "/fd/0")
	return strings.HasPrefix(stdin, "/dev/pts/")
}

func procFile(proc, pid, name string) string { return kernelfs.Read(proc + "/" + pid + "/" + name) }
