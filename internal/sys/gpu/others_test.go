package gpu

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestHasAccelerator(t *testing.T) {
	for _, c := range []struct {
		file, text   string
		listed, want bool
	}{
		{file: "dev/null"},
		{file: "dev/vfio/vfio"},
		{file: "dev/vfio/0", want: true},
		{file: "dev/neuron0", want: true},
		{file: "dev/accel/accel0", listed: true, want: true},
		{file: "dev/kfd", want: true},
		{file: "dev/kfd", listed: true},
		{file: "dev/nvidia0", want: !NVML},
		{file: "sys/class/drm/renderD128/device/vendor", text: "0x8086\n", want: true},
		{file: "sys/class/drm/renderD128/device/vendor", text: "0x1af4\n"},
	} {
		root := t.TempDir()
		path := filepath.Join(root, c.file)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(c.text), 0o644)); err != nil {
			t.Fatal(err)
		}
		if got := HasAccelerator(root, c.listed); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
