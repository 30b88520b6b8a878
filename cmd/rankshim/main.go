// Rankshim starts distributed training under srun, mpirun or no launcher:
//
//	srun rankshim -- python train.py
//
// It works out this process's rank, meets the other ranks, and becomes the
// trainer, or supervises several. This is the only package that prints or exits.
//
// Sizing the runtime by the cgroup costs every rank time, and gains nothing here.
//
//go:debug containermaxprocs=0
//go:debug updatemaxprocs=0
//go:debug decoratemappings=0
package main

import (
	"cmp"
	"os"
	"runtime"

	"github.com/rankshim/rankshim/internal/discover"
	"github.com/rankshim/rankshim/internal/gpu"
	"github.com/rankshim/rankshim/internal/supervise"
)

// What a trainer inherits from us belongs to one thread; see package proc.
func init() { runtime.LockOSThread() }

func main() {
	runtime.GOMAXPROCS(1) // fewer threads start sooner; see bigJob
	switch os.Args[0] {   // rankshim's three helpers are this program under other names
	case gpu.HelperName:
		os.Exit(gpu.Helper(os.Stdout))
	case discover.RelayName:
		os.Exit(discover.Relay(os.Args[1:]))
	case supervise.GuardName:
		os.Exit(supervise.Guard())
	}
	status, err := run(os.Args[1:])
	if err != nil {
		status = fail(err)
	}
	os.Exit(status)
}

// run is the one pass. Each step takes values and returns values; only the last
// changes the process.
func run(args []string) (status int, err error) {
	s, problem := readSettings(args)
	if s.help || s.version {
		return 0, describe(s)
	}
	j := newJob(s)
	if err := j.detect(); err != nil {
		return 0, cmp.Or(problem, err)
	}
	if problem == nil {
		problem = j.prepare() // overrides, devices, command
	}
	if s.dryRun {
		if problem != nil {
			return 0, problem
		}
		return 0, j.showDryRun()
	}
	if problem != nil {
		return 0, j.failJob(problem)
	}
	if s.supervised() && !s.check {
		return j.superviseStages()
	}
	place, err := j.meet(&j.stages[0])
	if err != nil {
		return 0, err
	}
	if s.check {
		return 0, j.showCheck(place)
	}
	trainers, err := j.trainers(place)
	if err != nil {
		return 0, j.leaveToAFew(err)
	}
	return 0, j.exec(trainers[0])
}
