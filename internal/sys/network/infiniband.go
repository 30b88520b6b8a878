package network

import (
	"os"

	"golang.org/x/sys/unix"
)

// enoughLocked is far above the usual defaults of 64 KiB and 8 MiB. NCCL registers some 100 MiB of buffers.
const enoughLocked = 1 << 30

// LowLockedMemory returns the limits on locked memory, and whether the soft one is too low for this node's InfiniBand.
func LowLockedMemory() (limit unix.Rlimit, low bool) {
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil || limit.Cur >= enoughLocked {
		return limit, false
	}
	adapters, _ := os.ReadDir("/sys/class/infiniband")
	return limit, len(adapters) > 0
}
