//go:build !linux || !cgo

package gpu

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestMissingNVMLMattersOnlyWithADriver(t *testing.T) {
	if err := checkNoDriver(filepath.Join(t.TempDir(), "absent")); err != nil {
		t.Errorf("without a driver: %v", err)
	}
	if err := checkNoDriver("/dev/null"); err == nil || !strings.Contains(err.Error(), "built without NVML") {
		t.Errorf("with a driver: got %v, want the cause", err)
	}
}
