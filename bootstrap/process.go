package bootstrap

// The few facts that the environment cannot give. This is the only file that
// looks at the machine, and whatever it cannot see is simply left unknown.

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// Process is what [Detect] and [Visible] look at. [Self] also fills in private
// facts that tell a launcher's variables from those inherited from another job.
type Process struct {
	Env      []string // as from os.Environ
	Hostname string
	Launcher string // use this launcher; empty to detect it

	task *slurmTask // nil outside Slurm, or in another pid namespace
	amd  bool       // the node has AMD's GPU driver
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
	return p
}

func findTask(pid string) *slurmTask {
	n, err := strconv.Atoi(pid)
	if err != nil {
		return nil
	}
	task := &slurmTask{env: index(strings.Split(string(procFile(pid, "environ")), "\x00"))}
	if task.env["SLURM_TASK_PID"] != pid {
		return nil
	}
	if task.env["SLURM_PROCID"] != "0" {
		return task // scripts and shells are always task 0
	}
	// "342 (bash) S 337 ...": the parent calls itself "slurmstepd: [41.batch]".
	stat := procFile(pid, "stat")
	if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 1 {
		task.batch = bytes.Contains(procFile(string(fields[1]), "cmdline"), []byte(".batch]"))
	}
	stdin, _ := os.Readlink("/proc/" + pid + "/fd/0")
	group, _ := syscall.Getpgid(n)
	task.shell = strings.HasPrefix(stdin, "/dev/pts/") && group != syscall.Getpgrp()
	return task
}

func procFile(pid, name string) []byte {
	data, _ := os.ReadFile("/proc/" + pid + "/" + name)
	return data
}
