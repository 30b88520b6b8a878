package control

// What a process's last words say: that it caused its failure, or only suffered another's.
// Wording changes with every release, so an exception is judged first by who raised it:
//
//  1. A fault of its GPU, its memory or its settings is its own, whatever else it says.
//  2. What a library for collectives raises about time or a connection is an effect.
//  3. A connection that breaks in a data loader or a download is its own.
//  4. Any other broken connection is taken to be to a peer.

import (
	"strings"

	"github.com/rankshim/rankshim/internal/sys/words"
)

type meaning int

const (
	noSign   meaning = iota // of another's failure
	ownFault                // so its words outweigh how it ended
	timeout                 // while it waited for others
	lostPeer
	lostSomething // a connection, and nothing shows to what
)

func (m meaning) isEffect() bool { return m >= timeout }

func says(text string, phrases ...string) bool {
	return words.ContainsAny(strings.ToLower(text), phrases...)
}

// meaning takes the signal that killed the process, if any, and whether we had told it to stop.
func (w LastWords) meaning(signal string, stopped bool) meaning {
	if tellsOfOwnFault(w.Error) || tellsOfDevice(w.Abort) {
		return ownFault
	}
	text := withoutAdvice(w.Error)
	collective := w.raisedByCollectives()
	switch {
	case tellsOfTimeout(text + " " + signal), collective && says(text, "timeout", "timed out"):
		return timeout
	case tellsOfPeer(text), collective && tellsOfConnection(text):
		return lostPeer
	case says(text, "distnetworkerror", "diststoreerror"):
		return lostPeer
	case stopped && says(text, "killed by signal: terminated"): // our TERM has reached its loader
		return lostPeer
	case !says(text, "connection reset", "connectionreseterror", "connection closed by", "broken pipe", "socket closed"):
		return noSign
	case w.fetchedData() && stopped: // our TERM may have broken that
		return lostSomething
	case w.fetchedData():
		return ownFault
	case w.inPython() && !w.onPlainSocket() && says(text, "[errno ", "connectionreseterror", "connectionerror", "operationalerror"):
		return lostSomething
	}
	return lostPeer
}

func tellsOfConnection(text string) bool {
	return says(text, "socket", "tcp ", "connect", "peer", "remote", "recv", "broken pipe", "shut down", "unavailableerror", "unavailable: ")
}

func tellsOfDevice(text string) bool {
	return says(text, "out of memory", "illegal memory access", "uncorrectable", "unspecified launch failure", "device-side assert",
		"fault by gpu", "exception by gpu")
}

func tellsOfOwnFault(text string) bool {
	return tellsOfDevice(text) || says(text, "cuda error:", "hip error:", "cuda failure", "invalid usage", "ncclinvalid") ||
		says(text, "socket", "gloo", "nccl") && says(text, "failed to listen", "no socket interface", "too many open files", "no space left")
}

// withoutAdvice drops NCCL's line of guesses, such as "ncclSystemError: System call (e.g. socket, malloc) ... failed".
func withoutAdvice(text string) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		before, _, _ := strings.Cut(line, "ncclSystemError: ")
		kept.WriteString(before)
	}
	return kept.String()
}

// raisedByCollectives goes by an exception's type, its text, and its innermost frame. Log lines do not
// count, since these libraries tell of sockets and peers when all is well too.
func (w LastWords) raisedByCollectives() bool {
	switch {
	case !w.Raised && !w.Threw:
		return false
	case says(w.Error, "unhandled cuda error", "watchdog got stuck"): // the trouble is in this process
		return false
	case says(w.Error, "distbackenderror", "distnetworkerror", "diststoreerror"):
		return true
	case w.Threw:
	case says(w.Error, "typeerror", "attributeerror", "assertionerror", "keyerror", "nameerror", "importerror", "notfounderror", "[errno "):
		return false // Python's own
	case says(w.Error, "valueerror") && !says(w.Error, "paddle"): // which raises that for its sockets too
		return false
	}
	return says(w.Error, "nccl", "rccl", "hccl", "gloo", "c10d", "tcpstore", "horovod", "coordination service", "collective op") ||
		says(w.innermost(), "/distributed_c10d.py", "/distributed/rendezvous.py", "/distributed/rpc/", "/paddle/distributed/", "/_src/distributed.py")
}

func (w LastWords) inPython() bool { return w.Raised && !w.Threw }

func (w LastWords) innermost() string {
	if len(w.Frames) == 0 {
		return ""
	}
	return w.Frames[len(w.Frames)-1]
}

// tellsOfPeer knows the words of NCCL, PyTorch and JAX that can mean nothing else, even in a log line.
func tellsOfPeer(text string) bool {
	return says(text, "connection closed by peer", "connection closed by remote peer", "connection was likely closed", "socket recv failed",
		"remote process exit", "ncclremoteerror", "got completion from peer", "communicator was aborted", `"should dump" flag`,
		"application crash on rank 0", "failed to recv, got 0 bytes", "another task died", "coordination service reported an error")
}

// tellsOfTimeout knows those of Gloo, both of PyTorch's NCCL backends, its store, and JAX.
func tellsOfTimeout(text string) bool {
	return says(text, "ms for recv operation", "ms for send operation", "timeout caused pair closure", "pass monitoredbarrier",
		"collective operation timeout", "detected operation timeout", "received a dump signal",
		"wait timeout after", "seconds waiting for clients", "client socket has timed out", "error: socket timeout", "deadline_exceeded") ||
		says(text, "operation timed out") && says(text, "nccl", "torch.distributed", "sigabrt") // a download says that too
}

// dataLibraries are Python's packages that load or fetch data. Ranks do not talk to each other through them.
var dataLibraries = []string{
	"torch.utils.data", "torchdata", "paddle.io", "datasets", "webdataset", "huggingface_hub", "fsspec", "s3fs", "gcsfs", "smart_open",
	"requests", "urllib", "urllib3", "httpx", "httpcore", "aiohttp", "botocore", "boto3", "google.cloud", "azure", "ftplib", "paramiko",
}

// fetchedData reports whether the error came through one of dataLibraries, or from a program that downloads.
func (w LastWords) fetchedData() bool {
	frames := strings.Join(w.Frames, "\n")
	for _, name := range dataLibraries {
		inFrames := words.ContainsAny(frames, "/"+strings.ReplaceAll(name, ".", "/")+"/", "/"+name+`.py"`)
		if inFrames || w.inPython() && strings.Contains(w.Error, name+".") {
			return true
		}
	}
	if w.inPython() {
		return says(w.Error, "dataloader worker", "https://", "s3://", "gs://") || says(frames, "/resource_sharer.py")
	}
	lastLine := w.Error[strings.LastIndexByte(w.Error, '\n')+1:]
	return says(lastLine, "connection reset", "broken pipe") && says(lastLine, "curl: (", "rsync", "https://", "s3://", "gs://")
}

// onPlainSocket reports whether the trainer itself was using a socket, as one without a library does to reach its peers.
// A rank that PyTorch has marked as "[rank2]:" reaches its peers through PyTorch.
func (w LastWords) onPlainSocket() bool {
	frame := w.innermost()
	return says(frame, "sock", "recv", "send", "/asyncio/") && !says(frame, "/multiprocessing/") && !strings.HasPrefix(w.Error, "[rank")
}
