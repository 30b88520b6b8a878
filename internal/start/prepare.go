package start

// The steps before the rendezvous: each looks at the machine, and package spec
// decides what that means.

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/start/discover"
	"github.com/rankshim/rankshim/internal/start/environ"
	"github.com/rankshim/rankshim/internal/start/script"
	"github.com/rankshim/rankshim/internal/start/spec"
	"github.com/rankshim/rankshim/internal/sys/gpu"
	"github.com/rankshim/rankshim/internal/sys/network"
	"github.com/rankshim/rankshim/internal/sys/port"
	"github.com/rankshim/rankshim/internal/sys/proc"
	"github.com/rankshim/rankshim/internal/sys/slurm"
	"github.com/rankshim/rankshim/internal/sys/waiting"
)

const noAnswer = " does not answer; it may be a FIFO with no writer, or on a file server that is down"

// Resolve applies the overrides. It opens no file unless they need one.
func (l *Launch) Resolve() (*config.Result, error) {
	if !l.MayHaveConfig() {
		return new(config.Result), nil
	}
	what := "a file among the command's arguments"
	if l.ConfigFile != "" {
		what = "--config " + l.ConfigFile
	}
	request := l.ConfigRequest()
	return waiting.For(l.Limit, what+noAnswer, func(context.Context) (*config.Result, error) { return config.Resolve(request) })
}

// Identify asks the launcher who this task is.
func (l *Launch) Identify() (err error) {
	if !l.DryRun {
		if l.spokePMI, err = discover.AttachPMIPort(l.Launcher, l.Limit); err != nil {
			return err
		}
	}
	self := bootstrap.Self()
	self.Launcher = l.Launcher
	if l.MasterPort != 0 { // Kubernetes sets it to a URL if a service is called "master"
		self.Env = slices.DeleteFunc(self.Env, func(v string) bool { return strings.HasPrefix(v, "MASTER_PORT=tcp:") })
	}
	id, err := bootstrap.Detect(self)
	if err != nil {
		return err
	}
	if l.Task, err = spec.Identify(l.Settings, self, id); err != nil {
		return err
	}
	if outer := os.Getenv("RANKSHIM_PARENT"); l.ID.MasterPort != 0 && strings.HasSuffix(outer, ","+strconv.Itoa(l.ID.MasterPort)) {
		port.Inherit(l.ID.MasterPort) // as when a front end gives the torchrun link its own MASTER_PORT
	}
	l.Trace("launcher %s, job %q, %d tasks", l.ID.Launcher, l.ID.Job, l.ID.Size)
	if l.Hint != "" {
		l.Notes = append(l.Notes, l.Hint)
	}
	if contact := os.Getenv(discover.ManagerVariable); l.SpareNodes >= 0 && l.Traits.SlurmStep && contact != "" && !l.Check && !l.DryRun {
		l.Route, err = discover.OfManager(contact, l.ID.Node)
	}
	return err
}

// Manages is true of the rankshim that is to start the steps of a job with spare nodes.
func (l *Launch) Manages() bool {
	return l.SpareNodes >= 0 && !l.DryRun && (os.Getenv(discover.ManagerVariable) == "" || !l.Traits.SlurmStep)
}

// A LaunchFileReader reads --launch-file, given the visible GPUs.
type LaunchFileReader func(path string, visible []string) ([]spec.StatedRunner, error)

// Prepare finds all that this task needs to start. None of it may outlast the limit.
func (l *Launch) Prepare(resolved *config.Result, readLaunchFile LaunchFileReader) (s *spec.Spec, err error) {
	if l.ID.Note != "" && l.ID.Size > 1 { // before any wait
		l.Tell(nil, []string{l.ID.Note})
	}
	if l.Task, err = l.Override(resolved); err != nil {
		return nil, err
	}
	if err := l.readScripts(); err != nil {
		return nil, err
	}
	task := l.Task // the work may be abandoned, and run on
	task.Settings = new(*task.Settings)
	return waiting.Steps(l.Limit, func(_ context.Context, doing func(string)) (*spec.Spec, error) {
		return prepare(task, readLaunchFile, doing)
	})
}

// readScripts may add a framework, for which the tasks stay in touch.
func (l *Launch) readScripts() error {
	if len(l.Command) == 0 || l.Traits.AlreadyBootstrapped && !l.Config.Changed {
		return nil
	}
	before := l.Task
	task, err := waiting.Steps(l.Limit, func(_ context.Context, doing func(string)) (spec.Task, error) {
		read := func(path string) string {
			doing("the script " + path + noAnswer)
			return readStart(path, 256<<10)
		}
		doing(commandDoesNotAnswer(before.Command[0]))
		program, _ := FindCommand(before.Command[0], before.Env) // NewSpec tells of a mistake
		scripts := script.Read(before.Command, program, read)
		return before.WithScripts(scripts, func() script.Python { return scripts.Imported(read) }), nil
	})
	if err != nil {
		return err
	}
	l.Task = task
	if l.Stays() {
		l.Signals.catch()
	}
	return nil
}

func commandDoesNotAnswer(name string) string {
	return fmt.Sprintf("the command %q, or a folder of PATH, does not answer; it may be on a file server that is down", name)
}

func prepare(task spec.Task, readLaunchFile LaunchFileReader, doing func(string)) (_ *spec.Spec, err error) {
	if task.Requeue && task.ID.Rank == 0 && !task.DryRun {
		doing("scontrol does not answer")
		if err := slurm.Own().WhyNoRequeue(); err != nil {
			task.Warnings = append(task.Warnings, "--requeue will not be able to requeue the job: "+err.Error())
		}
	}
	doing("") // a cold GPU driver is slow by right, and has a shorter limit of its own
	machine := probeMachine(task)
	machine.Find = func(name string, env *environ.Env) (string, error) {
		doing(commandDoesNotAnswer(name))
		return FindCommand(name, env)
	}
	machine.ReadConfig = func(path string) (map[string]string, error) {
		doing(path + noAnswer)
		return task.Config.TopLevel(path)
	}
	if task.Config.OnlyInFile && len(task.Command) > 0 && !script.IsPython(task.Command[0]) {
		program, _ := machine.Find(task.Command[0], task.Env)
		machine.Program = readStart(program, 64<<20) // a compiled trainer may name the variable
	}
	var runners []spec.StatedRunner
	if task.LaunchFile != "" {
		doing("--launch-file " + task.LaunchFile + noAnswer)
		if runners, err = readLaunchFile(task.LaunchFile, machine.Devices.Entries); err != nil {
			return nil, err
		}
	}
	s, err := spec.NewSpec(task, runners, machine)
	if err != nil || task.DryRun {
		return s, err
	}
	if task.LogDir != "" {
		doing("--log-dir " + task.LogDir + noAnswer)
		if err := os.MkdirAll(task.LogDir, 0o777); err != nil {
			return nil, fmt.Errorf("cannot use --log-dir: %w", err)
		} else if err := unix.Access(task.LogDir, unix.W_OK|unix.X_OK); err != nil {
			return nil, fmt.Errorf("cannot write to --log-dir %s: %w; choose a directory of your own", task.LogDir, err)
		}
	}
	if task.ID.LocalRank <= 0 && !task.Check { // so that a full disk is told at the rendezvous
		doing(copysFolder(s))
		_, err = task.Config.Deliver(s.Delivery(config.Try))
	}
	return s, err
}

func probeMachine(task spec.Task) spec.Machine {
	m := spec.Machine{NoDriver: !gpu.NVML}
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
	if m.NoDriver { // even with a list, the job is to hear what it loses
		driver.UUIDs()
	}
	m.DriverError = driver.Err
	if task.CountsGPUs(m) { // if the driver fails only now, the list stands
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
	if _, listed := task.Env.Lookup(m.Devices.Variable); len(m.Devices.Entries) == 0 && m.DriverError == nil {
		m.NoAccelerator = task.Env.Get("PJRT_DEVICE") == "" && !gpu.HasAccelerator("/", listed)
	}
	if limit, low := network.LowLockedMemory(); low && !task.DryRun && task.Env.Get("NCCL_IB_DISABLE") != "1" {
		m.LockedMemory = fmt.Sprintf("%d KiB", limit.Cur>>10)
	}
	return m
}

// readStart reads only a plain file. Reading a FIFO would take the trainer's input.
func readStart(path string, most int64) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	text, _ := io.ReadAll(io.LimitReader(file, most))
	return string(text)
}

// FindCommand looks in an environment's PATH.
func FindCommand(name string, env *environ.Env) (string, error) {
	path, set := env.Lookup("PATH")
	if !set {
		path = proc.DefaultPath
	}
	return proc.Find(name, path)
}
