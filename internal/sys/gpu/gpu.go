// Package gpu lists the node's NVIDIA GPUs, and reads their state. It is the only user of NVML.
//
// A node with no library or no driver has no GPUs, which is not an error. A
// sick driver can block its caller for good, so only a child process ever
// calls it, and the parent gives up on that child at a deadline.
package gpu

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rankshim/rankshim/internal/sys/hostlist"
)

// HelperName is the argv[0] of that child, which is this same program. When
// main is started under this name, it must exit with the result of Helper.
const HelperName = "rankshim-gpu-probe"

// A Device is a GPU, or a MIG instance of one.
type Device struct {
	UUID  string // "GPU-..." or "MIG-..."
	Index int    // NVML's, which the instances of one GPU share
	CPUs  []int  // the CPUs near it; nil if unknown
	State        // only for Read and ReadAll
}

// State is what the driver says of a GPU now. What it does not support is zero.
type State struct {
	Known         bool
	HasLoad       bool
	Busy, Traffic int    // the percent of time in which it ran a kernel, and used its memory
	Used          uint64 // bytes of memory
	Slowed        string // by what
	Fault         string // why it is unfit for work
}

// List returns the GPUs that this process may use, in NVML's order, with MIG
// instances in place of a GPU in MIG mode.
func List(timeout time.Duration) ([]Device, error) {
	devices, err := probe(timeout)
	if err != nil {
		return nil, fmt.Errorf("cannot list GPUs: %w; %s", err, cure)
	}
	return devices, nil
}

// Read returns a Device for each entry of CUDA_VISIBLE_DEVICES, even with an error, and all that the node has.
// Without entries, it does not wake the driver.
func Read(entries []string, timeout time.Duration) (found, all []Device, err error) {
	if NVML && strings.Join(entries, "") != "" {
		all, err = ReadAll(timeout)
	}
	for _, entry := range entries {
		found = append(found, Find(all, entry))
	}
	return found, all, err
}

// ReadAll is List with each GPU's state.
func ReadAll(timeout time.Duration) ([]Device, error) { return probe(timeout, "state") }

// Find takes an index or a UUID. A GPU that is lost no longer tells its UUID.
func Find(devices []Device, entry string) Device {
	n, err := strconv.Atoi(entry)
	if err != nil {
		n = slices.IndexFunc(devices, func(d Device) bool { return strings.HasPrefix(d.UUID, entry) })
	}
	if err != nil && n < 0 {
		n = slices.IndexFunc(devices, func(d Device) bool { return d.UUID == "" })
	}
	if entry == "" || n < 0 || n >= len(devices) {
		return Device{}
	}
	return devices[n]
}

// coldStart allows for eight cold GPUs, at up to 3 s each.
const coldStart = 30 * time.Second

// Driver asks for the node's GPUs at most once, and only when they are needed.
type Driver struct {
	Err error // why it has no answer

	list func() []Device
}

// NewDriver returns a Driver that waits no longer than limit.
func NewDriver(limit time.Duration) *Driver {
	d := new(Driver)
	d.list = sync.OnceValue(func() (devices []Device) {
		devices, d.Err = List(min(limit, coldStart))
		return devices
	})
	return d
}

// UUIDs names the GPUs, in the driver's order.
func (d *Driver) UUIDs() (uuids []string) {
	for _, device := range d.list() {
		uuids = append(uuids, device.UUID)
	}
	return uuids
}

// NearCPUs gives the CPUs near each entry of CUDA_VISIBLE_DEVICES, as ranges.
func (d *Driver) NearCPUs(entries []string) (near []string) {
	for _, entry := range entries {
		near = append(near, hostlist.Ranges(Find(d.list(), entry).CPUs))
	}
	return near
}
