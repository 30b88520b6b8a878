package spec

// What this task tells the others of its surroundings, for package plan to compare.

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rankshim/rankshim/internal/start/plan"
	"github.com/rankshim/rankshim/internal/sys/words"
)

func (t *Task) site(m Machine) plan.Site {
	site := plan.Site{LockedMemory: m.LockedMemory}
	_, site.Settings = t.Shared(!t.Traits.SeparateLogs)
	// NCCL is PyTorch's backend on GPUs, and Gloo elsewhere. A job may well use no other library.
	read := "GLOO_SOCKET_IFNAME="
	if len(m.Devices.Entries) > 0 {
		read = "NCCL_SOCKET_IFNAME="
	}
	for _, bad := range m.Interfaces {
		needed := strings.HasPrefix(bad.Setting, read) || strings.HasPrefix(bad.Setting, "DMLC_") && t.Needs().Scheduler
		site.Interfaces = append(site.Interfaces, plan.BadInterface{Setting: bad.Setting, Loopback: bad.Loopback, Needed: needed})
	}
	if t.ID.Size > 1 {
		site.User = fmt.Sprintf("%.100s", cmp.Or(t.Env.Get("USER"), t.Env.Get("LOGNAME")))
	}
	if t.Traits.SeparateLogs && t.ID.Size > 1 && t.ID.Job == "" && t.ID.MasterPort == 0 && t.RendezvousDir == "" && t.Secret == "" {
		site.Program, site.Arguments = fmt.Sprintf("%.200s", program(t.Command)), hash(t.Command[min(1, len(t.Command)):])
	}
	return site
}

func (t *Task) agreement() plan.Agreement {
	a := plan.Agreement{Program: fmt.Sprintf("%.200s", program(t.Command)), Config: t.Config.Digest}
	if t.ResumeArgs != nil {
		a.Resume = hash(t.ResumeArgs)
	}
	return a
}

func hash(args []string) string {
	sum := fnv.New64a()
	sum.Write([]byte(strings.Join(args, "\x00")))
	return fmt.Sprintf("%x", sum.Sum64())
}

// isOn is true of a variable that is neither empty nor a word for false.
func isOn(value string) bool {
	on, isBool := words.Bool(value)
	return on || !isBool && value != ""
}

// program names what a command runs: the script or module, where there is one.
func program(command []string) string {
	for i, arg := range command {
		if ext := filepath.Ext(arg); (ext == ".py" || ext == ".sh") && arg[0] != '-' || i > 0 && command[i-1] == "-m" {
			return filepath.Base(arg)
		}
		if strings.HasPrefix(arg, "--") || i == 0 && !isInterpreter(arg) { // the rest are the program's own
			break
		}
	}
	if len(command) == 0 {
		return ""
	}
	return filepath.Base(command[0])
}

func isInterpreter(file string) bool {
	name := filepath.Base(file)
	return strings.HasPrefix(name, "python") || slices.Contains([]string{"sh", "bash", "env"}, name)
}
