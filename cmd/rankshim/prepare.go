package main

// The steps before the rendezvous: each looks at the machine, and package launch
// decides what that means.

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/compat/launchfile"
	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/start/discover"
	"github.com/rankshim/rankshim/internal/start/environ"
	"github.com/rankshim/rankshim/internal/start/flags"
	"github.com/rankshim/rankshim/internal/start/spec"
	"github.com/rankshim/rankshim/internal/sys/gpu"
	"github.com/rankshim/rankshim/internal/sys/network"
	"github.com/rankshim/rankshim/internal/sys/proc"
	"github.com/rankshim/rankshim/internal/sys/slurm"
	"github.com/rankshim/rankshim/internal/sys/waiting"
)

func identify(f *flags.Settings, limit waiting.Limit) (_ spec.Task, spokePMI bool, err error) {
	if !f.DryRun {
		if spokePMI, err = discover.AttachPMIPort(f.Launcher, limit); err != nil {
			return spec.Task{}, false, err
		}
	}
	self := bootstrap.Self()
	self.Launcher = f.Launcher
	if f.MasterPort != 0 { // Kubernetes sets it to a URL if a service is called "master"
		self.Env = slices.DeleteFunc(self.Env, func(v string) bool { return strings.HasPrefix(v, "MASTER_PORT=tcp:") })
	}
	id, err := bootstrap.Detect(self)
	if err != nil {
		return spec.Task{}, false, err
	}
	task, err := spec.Identify(*f, self, id)
	return task, spokePMI, err
}

// prepare returns the task even with an error, so that it can take the error to the rendezvous.
func prepare(task spec.Task, resolved *config.Result, limit waiting.Limit) (_ spec.Task, _ *spec.Spec, err error) {
	if task, err = task.Override(resolved); err != nil {
		return task, nil, err
	}
	if task.Requeue && task.ID.Rank == 0 && !task.DryRun {
		if err := slurm.Own().WhyNoRequeue(); err != nil {
			task.Warnings = append(task.Warnings, "--requeue will not be able to requeue the job: "+err.Error())
		}
	}
	machine := probeMachine(task)
	var runners []launchfile.Runner
	if task.LaunchFile != "" {
		runners, err = withFile(limit, "--launch-file", task.LaunchFile, func() ([]launchfile.Runner, error) {
			return launchfile.Read(task.LaunchFile, func() []string { return machine.Devices.Entries })
		})
		if err != nil {
			return task, nil, err
		}
	}
	spec, err := spec.NewSpec(task, runners, machine)
	if err != nil || task.DryRun {
		return task, spec, err
	}
	if task.LogDir != "" {
		if _, err := withFile(limit, "--log-dir", task.LogDir, func() (bool, error) { return true, os.MkdirAll(task.LogDir, 0o777) }); err != nil {
			return task, nil, fmt.Errorf("cannot use --log-dir: %w", err)
		}
	}
	return task, spec, resolved.Write()
}

// withFile bounds work on a user's file, if there is one.
func withFile[T any](limit waiting.Limit, flag, path string, work func() (T, error)) (T, error) {
	if path == "" {
		return work()
	}
	return waiting.For(limit, fmt.Sprintf("%s %s does not answer; it may be a FIFO with no writer, or on a file server that is down", flag, path),
		func(context.Context) (T, error) { return work() })
}

func probeMachine(task spec.Task) spec.Machine {
	m := spec.Machine{NoDriver: !gpu.NVML, Find: findCommand}
	if task.LogDir != "" {
		m.WorkDir, _ = os.Getwd()
	}
	// Half the timeout at most, so that a stuck driver is reported at the rendezvous.
	driver := gpu.NewDriver(task.Timeout / 2)
	self := task.Self
	self.Env = task.Env.List()
	m.Devices = bootstrap.Visible(self, func() []string {
		if _, listed := task.Env.Lookup("CUDA_VISIBLE_DEVICES"); listed && task.ID.LocalSize == 1 {
			return nil // it would only tell whether other tasks share the GPU
		}
		return driver.UUIDs()
	})
	m.DriverError = driver.Err
	if task.CountsGPUs() { // if the driver fails only now, the list stands
		m.Devices, m.TooLong = bootstrap.Confirmed(self, driver.UUIDs)
	}
	if task.BindCPUs && m.Devices.Variable == "CUDA_VISIBLE_DEVICES" {
		m.Near = driver.NearCPUs(m.Devices.Entries)
		m.DriverError = driver.Err
	}
	if task.BindCPUs || task.Supervised() || task.Check {
		m.Cores = proc.Cores()
	}
	if !task.DryRun { // which may be on a login node
		m.Interfaces = network.CheckSettings(task.Env.Get)
	}
	m.Script = readScript(task.Script(m.Devices), min(task.Timeout/4, waiting.FirstReport/2))
	return m
}

// readScript gives up silently on a slow file server, since the text only serves notes.
func readScript(path string, timeout time.Duration) string {
	if path == "" {
		return ""
	}
	limit := waiting.NewLimit(context.Background(), timeout, func(string) {})
	text, _ := waiting.For(limit, path, func(context.Context) (string, error) { return readStart(path), nil })
	return text
}

// readStart reads only a plain file. Reading a FIFO would take the trainer's input.
func readStart(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	text, _ := io.ReadAll(io.LimitReader(file, 256<<10))
	return string(text)
}

func findCommand(name string, env *environ.Env) (string, error) {
	path, set := env.Lookup("PATH")
	if !set {
		path = proc.DefaultPath
	}
	return proc.Find(name, path)
}
