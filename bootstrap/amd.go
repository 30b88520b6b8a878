package bootstrap

// AMD's GPUs, from the kernel's topology files. Their order there is ROCm's.

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// listAMD names the GPUs that this process may use, by their device files.
func listAMD(root string) (names []string) {
	if unix.Access(filepath.Join(root, "dev/nvidiactl"), unix.F_OK) == nil {
		return nil // beside NVIDIA's GPUs, an AMD one is only the CPU's integrated graphics
	}
	for node := 0; ; node++ {
		dir := filepath.Join(root, "sys/class/kfd/kfd/topology/nodes", strconv.Itoa(node))
		if unix.Access(dir, unix.F_OK) != nil {
			return names
		}
		text, _ := os.ReadFile(dir + "/properties") // unreadable if a cgroup gives this GPU to another job
		properties := map[string]int{}
		for line := range strings.Lines(string(text)) {
			key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
			properties[key], _ = strconv.Atoi(value)
		}
		// A CPU is a node with no SIMDs, and a container has only some device files.
		name := "renderD" + strconv.Itoa(properties["drm_render_minor"])
		if properties["simd_count"] > 0 && unix.Access(filepath.Join(root, "dev/dri", name), unix.R_OK|unix.W_OK) == nil {
			names = append(names, name)
		}
	}
}
