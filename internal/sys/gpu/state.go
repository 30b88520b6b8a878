//go:build linux && cgo

// A GPU's load and health. "Not supported", like any error but the two in fault, says nothing.

package gpu

import (
	"cmp"
	"encoding/binary"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// recoveryAction is NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, which driver 570 brought.
const recoveryAction = 230

func fault(code nvml.Return) string {
	switch code {
	case nvml.ERROR_GPU_IS_LOST:
		return "is lost (NVML error 15)"
	case nvml.ERROR_RESET_REQUIRED:
		return "needs a reset (NVML error 16)"
	}
	return ""
}

func stateOf(device nvml.Device) State {
	s := State{Known: true}
	answered := func(code nvml.Return) bool {
		s.Fault = cmp.Or(s.Fault, fault(code))
		return code == nvml.SUCCESS
	}
	if field := []nvml.FieldValue{{FieldId: recoveryAction}}; has("nvmlDeviceGetFieldValues") && answered(device.GetFieldValues(field)) {
		if answered(nvml.Return(field[0].NvmlReturn)) && binary.NativeEndian.Uint32(field[0].Value[:]) != 0 {
			s.Fault = "needs a reset, a reboot or a drain, says its driver (NVML field 230)"
		}
	}
	if has("nvmlDeviceGetUtilizationRates") {
		load, code := device.GetUtilizationRates()
		s.HasLoad, s.Busy, s.Traffic = answered(code), int(load.Gpu), int(load.Memory)
	}
	if has("nvmlDeviceGetMemoryInfo") {
		if memory, code := device.GetMemoryInfo(); answered(code) {
			s.Used = memory.Used
		}
	}
	var reasons uint64
	if has("nvmlDeviceGetCurrentClocksEventReasons") {
		reasons, _ = device.GetCurrentClocksEventReasons()
	} else if has("nvmlDeviceGetCurrentClocksThrottleReasons") { // its name before driver 535
		reasons, _ = device.GetCurrentClocksThrottleReasons()
	}
	// A power cap is left out, since most GPUs that train reach theirs.
	if reasons&(nvml.ClocksThrottleReasonHwThermalSlowdown|nvml.ClocksThrottleReasonSwThermalSlowdown) != 0 {
		s.Slowed = "heat"
	} else if reasons&(nvml.ClocksThrottleReasonHwSlowdown|nvml.ClocksThrottleReasonHwPowerBrakeSlowdown) != 0 {
		s.Slowed = "hardware"
	}
	return s
}
