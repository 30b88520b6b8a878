// Package gpu lists the node's NVIDIA GPUs. It is the only user of NVML.
//
// A node with no library or no driver has no GPUs, which is not an error. A
// sick driver can block its caller for good, so only a child process ever
// calls it, and the parent gives up on that child at a deadline.
package gpu

// HelperName is the argv[0] of that child, which is this same program. When
// main is started under this name, it must exit with the result of Helper.
const HelperName = "rankshim-gpu-probe"

// A Device is a GPU, or a MIG instance of one.
type Device struct {
	UUID string // "GPU-..." or "MIG-..."
	CPUs []int  // the CPUs near it; nil if unknown
}
