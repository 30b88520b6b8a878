package proc

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Cores returns the CPUs that this process may use, grouped by core.
func Cores() [][]int {
	var set unix.CPUSet
	_ = unix.SchedGetaffinity(0, &set) // on failure there are none, and nothing is bound
	var cores [][]int
	var siblings []string
	for cpu, left := 0, set.Count(); left > 0; cpu++ {
		if !set.IsSet(cpu) {
			continue
		}
		left--
		text, _ := os.ReadFile(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu))
		core := strings.TrimSpace(string(text))
		if i := slices.Index(siblings, core); i >= 0 && core != "" {
			cores[i] = append(cores[i], cpu)
		} else {
			cores, siblings = append(cores, []int{cpu}), append(siblings, core)
		}
	}
	return cores
}

// Bind confines the calling thread, and so what it starts or becomes, to cpus.
// With none it does nothing.
func Bind(cpus []int) (undo func(), err error) {
	if len(cpus) == 0 {
		return func() {}, nil
	}
	var before, set unix.CPUSet
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	if err = unix.SchedGetaffinity(0, &before); err == nil {
		err = unix.SchedSetaffinity(0, &set)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot bind to CPUs %v: %w; run without --bind-cpus", cpus, err)
	}
	return func() { _ = unix.SchedSetaffinity(0, &before) }, nil
}
