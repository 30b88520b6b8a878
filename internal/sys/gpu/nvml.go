//go:build linux && cgo

// The calls into NVML. Calling a function that the library lacks ends the
// process, so those that old drivers lack are looked up first. Errors give
// NVML's code and not its text, which can be a banner of many lines.

package gpu

import (
	"errors"
	"fmt"
	"math/bits"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// maxCPUs is the most that Linux can be built for.
const maxCPUs = 8192

// queryDriver leaves NVML initialised: the process is about to exit, and
// shutting down is one more call that could hang.
func queryDriver(withState bool) ([]Device, error) {
	switch code := nvml.Init(); code {
	case nvml.SUCCESS:
	case nvml.ERROR_LIBRARY_NOT_FOUND, nvml.ERROR_DRIVER_NOT_LOADED, nvml.ERROR_NO_PERMISSION:
		return nil, nil
	default:
		return nil, failure{"nvmlInit", code}
	}
	count, code := nvml.DeviceGetCount()
	if code != nvml.SUCCESS {
		return nil, failure{"nvmlDeviceGetCount", code}
	}
	var devices []Device
	for index := range count {
		found, err := devicesOf(index, withState)
		if f, ok := errors.AsType[failure](err); ok && withState && fault(f.code) != "" {
			found = []Device{{Index: index, State: State{Known: true, Fault: fault(f.code)}}}
		} else if err != nil {
			return nil, fmt.Errorf("%w for GPU %d", err, index)
		}
		devices = append(devices, found...)
	}
	return devices, nil
}

func devicesOf(index int, withState bool) ([]Device, error) {
	device, code := nvml.DeviceGetHandleByIndex(index)
	if code == nvml.ERROR_NO_PERMISSION {
		return nil, nil // a cgroup gives it to another job
	}
	if code != nvml.SUCCESS {
		return nil, failure{"nvmlDeviceGetHandleByIndex", code}
	}
	parts, err := instances(device)
	if err != nil {
		return nil, err
	}
	cpus := nearCPUs(device)
	var state State
	if withState {
		state = stateOf(device)
	}
	var devices []Device
	for _, part := range parts {
		uuid, code := part.GetUUID()
		if code != nvml.SUCCESS {
			return nil, failure{"nvmlDeviceGetUUID", code}
		}
		devices = append(devices, Device{UUID: uuid, Index: index, CPUs: cpus, State: state})
	}
	return devices, nil
}

// instances returns a GPU's MIG instances, or the GPU itself outside MIG mode.
func instances(device nvml.Device) ([]nvml.Device, error) {
	if !has("nvmlDeviceGetMigMode") {
		return []nvml.Device{device}, nil
	}
	mode, _, code := device.GetMigMode()
	if code != nvml.SUCCESS && code != nvml.ERROR_NOT_SUPPORTED {
		return nil, failure{"nvmlDeviceGetMigMode", code}
	}
	if code == nvml.ERROR_NOT_SUPPORTED || mode != nvml.DEVICE_MIG_ENABLE {
		return []nvml.Device{device}, nil
	}
	slots, code := device.GetMaxMigDeviceCount()
	if code != nvml.SUCCESS {
		return nil, failure{"nvmlDeviceGetMaxMigDeviceCount", code}
	}
	var found []nvml.Device
	for slot := range slots {
		switch instance, code := device.GetMigDeviceHandleByIndex(slot); code {
		case nvml.SUCCESS:
			found = append(found, instance)
		case nvml.ERROR_NOT_FOUND, nvml.ERROR_NO_PERMISSION: // empty, or another job's
		default:
			return nil, failure{"nvmlDeviceGetMigDeviceHandleByIndex", code}
		}
	}
	return found, nil
}

func nearCPUs(device nvml.Device) []int {
	if !has("nvmlDeviceGetCpuAffinity") {
		return nil
	}
	mask, code := device.GetCpuAffinity(maxCPUs)
	if code != nvml.SUCCESS {
		return nil
	}
	var cpus []int
	for i, word := range mask {
		for ; word != 0; word &= word - 1 {
			cpus = append(cpus, i*bits.UintSize+bits.TrailingZeros(word))
		}
	}
	return cpus
}

func has(function string) bool {
	return nvml.Extensions().LookupSymbol(function) == nil
}

type failure struct {
	function string
	code     nvml.Return
}

func unsupported(err error) bool {
	f, _ := errors.AsType[failure](err)
	return f.code == nvml.ERROR_NOT_SUPPORTED
}

func (f failure) Error() string {
	return fmt.Sprintf("%s returned NVML error %d", f.function, int32(f.code))
}
