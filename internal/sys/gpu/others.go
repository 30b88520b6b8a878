package gpu

// Accelerators of any make, known only by their device files.

import (
	"os"
	"path/filepath"
	"strings"
)

// otherMakes begin the names in /dev of Google's, Habana's, AWS's, Huawei's, Cambricon's, Moore Threads',
// Tecorigin's and Baidu's drivers, of the kernel's own class for accelerators, and of WSL's GPU.
var otherMakes = []string{"accel", "hl", "neuron", "davinci", "cambricon", "mtgpu", "tcaicard", "xpu", "dxg"}

// HasAccelerator looks below root. With listed, the job's list of NVIDIA's and AMD's GPUs is known, so their files do not count.
func HasAccelerator(root string, listed bool) bool {
	prefixes := otherMakes
	if !listed {
		prefixes = append([]string{"kfd"}, prefixes...)
	}
	if !listed && !NVML { // or else the driver has been asked
		prefixes = append(prefixes, "nvidia")
	}
	entries, _ := os.ReadDir(filepath.Join(root, "dev"))
	for _, entry := range entries {
		for _, prefix := range prefixes {
			if strings.HasPrefix(entry.Name(), prefix) {
				return true
			}
		}
	}
	if newerTPUs, _ := filepath.Glob(filepath.Join(root, "dev/vfio/[0-9]*")); newerTPUs != nil {
		return true
	}
	vendors, _ := filepath.Glob(filepath.Join(root, "sys/class/drm/renderD*/device/vendor"))
	for _, file := range vendors {
		if vendor, _ := os.ReadFile(file); strings.HasPrefix(string(vendor), "0x8086") { // Intel
			return true
		}
	}
	return false
}
