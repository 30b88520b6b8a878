// A process belongs to the host whose network namespace it is in. Pids are the
// cluster's own, and mean nothing outside it.

package clustertest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A Process is a live process on a host. A script on any host can kill its PID.
type Process struct {
	PID     int
	Command string // its arguments, joined by spaces
}

// Processes lists what runs on a host, apart from the cluster's own daemons.
// Slurm's slurmstepd is listed, and lingers for a moment after its step.
func (c *Cluster) Processes(host string) []Process {
	proc := fmt.Sprintf("/proc/%d/root/proc", c.init.Process.Pid)
	holder := c.host(host).holder
	network := func(pid string) string {
		link, _ := os.Readlink(filepath.Join(proc, pid, "ns/net")) // a zombie has none
		return link
	}
	ours := network(holder)
	entries, err := os.ReadDir(proc)
	if err != nil || ours == "" {
		panic(fmt.Sprintf("test host %s is gone", host)) // rather than report it clean
	}
	var found []Process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || entry.Name() == holder || network(entry.Name()) != ours {
			continue
		}
		exe, _ := os.Readlink(filepath.Join(proc, entry.Name(), "exe"))
		program := strings.TrimSuffix(filepath.Base(exe), "-wlm") // Debian's suffix
		if exe == "" || slices.Contains([]string{"munged", "slurmctld", "slurmd"}, program) {
			continue
		}
		cmdline, _ := os.ReadFile(filepath.Join(proc, entry.Name(), "cmdline"))
		found = append(found, Process{pid, strings.TrimSpace(strings.ReplaceAll(string(cmdline), "\x00", " "))})
	}
	return found
}

// KillNodeScript returns a script, to be run on another host, that kills every
// process of a host at once, Slurm's daemons included.
func (c *Cluster) KillNodeScript(host string) string {
	return fmt.Sprintf(`pids=$(pgrep --ns %s --nslist net | grep -vx %[1]s); kill -KILL $pids; true`, c.host(host).holder)
}
