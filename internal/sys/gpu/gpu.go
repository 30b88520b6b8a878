// Package gpu lists the node's NVIDIA GPUs. It is the only user of NVML.
//
// A node with no library or no driver has no GPUs, which is not an error. A
// sick driver can block its caller for good, so only a child process ever
// calls it, and the parent gives up on that child at a deadline.
package gpu

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rankshim/rankshim/internal/sys/hostlist"
)

// HelperName is the argv[0] of that child, which is this same program. When
// main is started under this name, it must exit with the result of Helper.
const HelperName = "rankshim-gpu-probe"

// A Device is a GPU, or a MIG instance of one.
type Device struct {
	UUID string // "GPU-..." or "MIG-..."
	CPUs []int  // the CPUs near it; nil if unknown
}

// coldStart allows for eight cold GPUs, at up to 3 s each.
const coldStart = 30 * time.Second

// Driver asks for the node's GPUs at most once, and only when they are needed.
type Driver struct {
	Err error // why it has no answer

	timeout time.Duration
	asked   bool
	devices []Device
}

// NewDriver returns a Driver that waits no longer than limit.
func NewDriver(limit time.Duration) *Driver { return &Driver{timeout: min(limit, coldStart)} }

func (d *Driver) list() []Device {
	if !d.asked {
		d.devices, d.Err = List(d.timeout)
		d.asked = true
	}
	return d.devices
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
		n, err := strconv.Atoi(entry)
		if err != nil {
			n = slices.IndexFunc(d.list(), func(device Device) bool { return strings.HasPrefix(device.UUID, entry) })
		}
		cpus := ""
		if n >= 0 && n < len(d.list()) {
			cpus = hostlist.Ranges(d.list()[n].CPUs)
		}
		near = append(near, cpus)
	}
	return near
}
