package bootstrap

// Which GPU is mine. The index is a position in the rank's own visible list,
// whose entries are opaque. Slurm's cgroups number each task's GPUs from 0, so
// equal lists are one list only if something node-wide says so.

import (
	"slices"
	"strconv"
	"strings"
)

const (
	cudaVar = "CUDA_VISIBLE_DEVICES"
	hipVar  = "HIP_VISIBLE_DEVICES"
	rocrVar = "ROCR_VISIBLE_DEVICES"
	zeVar   = "ZE_AFFINITY_MASK"
)

// Devices is the GPUs that one process sees.
type Devices struct {
	Variable string   // the variable to set in order to narrow the list
	Entries  []string // what that variable calls each GPU
	Names    []string // a name for each that holds across the node; nil if unknown
}

// Visible returns the GPUs that p sees. It calls uuids, which lists the GPUs
// that the driver shows p, only if the environment cannot answer.
func Visible(p Process, uuids func() []string) Devices {
	vars := index(p.Env)
	d, listed := listedDevices(vars, p.amd)
	granted := strings.Split(vars["SLURM_STEP_GPUS"], ",") // node-wide numbers, even inside a cgroup
	switch {
	case !listed:
		d.Entries = uuids()
		d.Names = d.Entries
		if len(d.Entries) == 0 && p.amdGPUs != nil {
			for i, name := range p.amdGPUs() {
				d = Devices{hipVar, append(d.Entries, strconv.Itoa(i)), append(d.Names, name)}
			}
		}
	case d.Names != nil:
	case len(d.Entries) == 0 || isUUID(d.Entries[0]):
		d.Names = d.Entries
	case granted[0] != "" && len(granted) == len(d.Entries) && fromZero(d.Entries):
		d.Names = granted
	case len(d.Entries) > 1 || d.Entries[0] != "0":
		d.Names = d.Entries
	default: // a bare "0" may be anybody's first GPU
		if seen := uuids(); len(seen) > 0 {
			d.Names = seen[:1]
		}
	}
	return d
}

// Confirmed is like [Visible], but always asks the driver, and ends the list before
// the first GPU that the driver does not show. It also returns the variable that
// names that GPU, if there is one. With no driver to ask, the list stands.
func Confirmed(p Process, uuids func() []string) (d Devices, tooLong string) {
	d, vars := Visible(p, uuids), index(p.Env)
	name := d.Variable
	if _, listed := vars[name]; !listed || name == zeVar || len(d.Entries) == 0 {
		return d, ""
	}
	var shown []string
	if name == cudaVar {
		shown = uuids()
	}
	if len(shown) == 0 && p.amdGPUs != nil {
		shown = p.amdGPUs()
		if _, filtered := vars[rocrVar]; filtered { // the others index what it leaves
			name = rocrVar
		}
	}
	entries := parseVisible(vars[name])
	end := slices.IndexFunc(entries, func(entry string) bool { return !mayBeAmong(entry, shown) })
	if len(shown) == 0 || end < 0 {
		return d, ""
	}
	p.Env = append([]string{name + "=" + strings.Join(entries[:end], ",")}, p.Env...)
	return Visible(p, uuids), name
}

// mayBeAmong judges a UUID only against whole NVIDIA GPUs: a MIG instance has several names.
func mayBeAmong(entry string, shown []string) bool {
	if n, err := strconv.Atoi(entry); err == nil {
		return n < len(shown)
	}
	return slices.ContainsFunc(shown, func(name string) bool { return !strings.HasPrefix(name, "GPU-") || strings.HasPrefix(name, entry) })
}

// fromZero is true of 0,1,2, as a cgroup numbers them.
func fromZero(entries []string) bool {
	for i, entry := range entries {
		if entry != strconv.Itoa(i) {
			return false
		}
	}
	return true
}

func listedDevices(vars map[string]string, amd bool) (d Devices, listed bool) {
	_, cuda := vars[cudaVar]
	_, hip := vars[hipVar]
	_, rocr := vars[rocrVar]
	d.Variable = cudaVar
	switch {
	case hip && (amd || !cuda):
		d.Variable = hipVar
	case rocr && !cuda:
		d.Variable = rocrVar
	case !cuda && vars[zeVar] != "": // an empty mask hides nothing
		return Devices{Variable: zeVar, Entries: parseMask(vars[zeVar])}, true
	case !cuda:
		return d, false
	}
	if vars[d.Variable] == "10000" && vars["_CONDOR_SCRATCH_DIR"] != "" { // HTCondor's "no GPU"
		return d, true
	}
	d.Entries = parseVisible(vars[d.Variable])
	// On AMD, HIP's and CUDA's variables index what ROCR's has left. Slurm sets
	// them on every make of node, so CUDA's does so only where the driver is AMD's.
	if rocr && (d.Variable == hipVar || d.Variable == cudaVar && amd) {
		left := parseVisible(vars[rocrVar])
		var names []string
		for i, entry := range d.Entries {
			n, err := strconv.Atoi(entry)
			if err != nil || n >= len(left) {
				d.Entries = d.Entries[:i]
				break
			}
			names = append(names, left[n])
		}
		if !slices.Equal(names, d.Entries) { // else a cgroup may have renumbered them
			d.Names = names
		}
	}
	return d, true
}

// parseVisible follows CUDA: the list ends at the first invalid entry, such as
// -1 or NoDevFiles, or at a change between numbers and UUIDs, and a repeat
// empties it.
func parseVisible(list string) []string {
	var entries []string
	for entry := range strings.SplitSeq(list, ",") {
		entry = strings.TrimSpace(entry)
		if !isUUID(entry) {
			digits := entry[:len(entry)-len(strings.TrimLeft(entry, "0123456789"))]
			n, err := strconv.Atoi(digits)
			if err != nil {
				break
			}
			entry = strconv.Itoa(n)
		}
		if len(entries) > 0 && isUUID(entry) != isUUID(entries[0]) {
			break
		}
		if slices.Contains(entries, entry) {
			return nil
		}
		entries = append(entries, entry)
	}
	return entries
}

// parseMask reads Intel's list, in which "1" is a device and "1.0" one of its tiles.
func parseMask(mask string) (entries []string) {
	for entry := range strings.SplitSeq(mask, ",") {
		entry = strings.TrimSpace(entry)
		if entry != "" && strings.Trim(entry, "0123456789.") == "" && !slices.Contains(entries, entry) {
			entries = append(entries, entry)
		}
	}
	return entries
}

func isUUID(entry string) bool {
	return strings.HasPrefix(entry, "GPU-") || strings.HasPrefix(entry, "MIG-")
}

// DeviceIndexes takes what each rank of one node sees, in order of local rank,
// and returns the position of each rank's GPU in its own list, or -1 for none.
// Ranks that see the same list take its GPUs in turn, wrapping around.
func DeviceIndexes(node []Devices) []int {
	indexes := make([]int, len(node))
	turn := map[string]int{}
	for i, d := range node {
		switch {
		case len(d.Entries) == 0:
			indexes[i] = -1
		case d.Names != nil:
			list := strings.Join(d.Names, ",")
			indexes[i] = turn[list] % len(d.Entries)
			turn[list]++
		}
	}
	return indexes
}
