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

const cure = "set CUDA_VISIBLE_DEVICES or use the default build"

func probe(time.Duration, ...string) ([]Device, error) {
	return nil, checkNoDriver("/dev/nvidiactl")
}

func checkNoDriver(controlDevice string) error {
	if _, err := os.Stat(controlDevice); err != nil {
		return nil
	}
	return errors.New("this rankshim was built without NVML")
}

// Helper fails, since this build never starts a probe.
func Helper(io.Writer) int { return 1 }
