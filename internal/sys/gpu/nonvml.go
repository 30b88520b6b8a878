//go:build !linux || !cgo

// The static build cannot load NVML. It says so only on a node with NVIDIA's
// driver, where "no GPUs" would be a wrong answer.

package gpu

import (
	"errors"
	"io"
	"os"
	"time"
)

// NVML says whether this build can ask the driver.
const NVML = false

// List returns no GPUs, and an error if the node seems to have some.
func List(time.Duration) ([]Device, error) {
	return nil, checkNoDriver("/dev/nvidiactl")
}

func checkNoDriver(controlDevice string) error {
	if _, err := os.Stat(controlDevice); err != nil {
		return nil
	}
	return errors.New("cannot list GPUs: this rankshim was built without NVML; set CUDA_VISIBLE_DEVICES or use the default build")
}

// Helper fails, since this build never starts a probe.
func Helper(io.Writer) int { return 1 }
