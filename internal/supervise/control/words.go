package control

// What a process's last words say: that it caused its failure, or only suffered another's.

import (
	"strings"

	"github.com/rankshim/rankshim/internal/sys/words"
)

func says(text string, phrases ...string) bool {
	return words.ContainsAny(strings.ToLower(text), phrases...)
}

// ownFault outweighs the other two, since NCCL's messages on the way down mention peers too.
func ownFault(text string) bool {
	return says(text, "out of memory", "illegal memory access", "uncorrectable", "unspecified launch failure", "device-side assert")
}

// lostPeer knows the words of the C library, Gloo, NCCL and gRPC.
func lostPeer(text string) bool {
	return says(text, "connection reset", "connection closed by", "connection was likely closed", "broken pipe", "socket closed",
		"remote process exit", "ncclremoteerror", "got completion from peer", "communicator was aborted", `"should dump" flag`)
}

// timedOut knows those of Gloo, both of PyTorch's NCCL backends, its store, and JAX.
func timedOut(text string) bool {
	return says(text, "ms for recv operation", "ms for send operation", "timeout caused pair closure", "pass monitoredbarrier",
		"collective operation timeout", "detected operation timeout", "received a dump signal",
		"wait timeout after", "seconds waiting for clients", "deadline_exceeded") ||
		says(text, "operation timed out") && says(text, "nccl", "torch.distributed", "sigabrt") // a download says that too
}
