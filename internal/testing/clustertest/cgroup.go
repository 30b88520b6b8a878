package clustertest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
)

// MemoryCgroup makes a cgroup with a limit in bytes and no swap, and returns its directory.
func MemoryCgroup(t testing.TB, limit int) string {
	t.Helper()
	// Under version 2, only the root can have both processes and controlled children.
	parent, limitFile, swapFile := "/sys/fs/cgroup", "memory.max", "memory.swap.max"
	membership, _ := os.ReadFile("/proc/self/cgroup")
	if own := regexp.MustCompile(`(?m)^\d+:memory:(.*)`).FindSubmatch(membership); own != nil {
		parent, limitFile, swapFile = "/sys/fs/cgroup/memory"+string(own[1]), "memory.limit_in_bytes", "memory.swappiness"
	}
	dir, err := os.MkdirTemp(parent, "rankshim-test")
	if err == nil {
		t.Cleanup(func() { poll(func() bool { return os.Remove(dir) == nil }) })
		err = os.WriteFile(filepath.Join(dir, limitFile), []byte(strconv.Itoa(limit)), 0)
		_ = os.WriteFile(filepath.Join(dir, swapFile), []byte("0"), 0) // the kernel may have no swap
	}
	if err != nil {
		Lacks(t, fmt.Errorf("needs to make a memory cgroup: %w", err))
	}
	return dir
}
