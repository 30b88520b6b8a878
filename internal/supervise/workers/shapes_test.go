package workers

// Shapes of real failures. The libraries' messages are theirs, and the jobs around them are made up.

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
)

const (
	nobody = "the job"
	abrt   = syscall.SIGABRT
	segv   = syscall.SIGSEGV
	kill   = syscall.SIGKILL
	term   = syscall.SIGTERM

	c10d     = "torch/distributed/distributed_c10d.py: work.wait()"
	loader   = "torch/utils/data/dataloader.py: data = self._next_data()"
	recv     = "train.py: part = peer.recv(4096)"
	reset    = "ConnectionResetError: [Errno 104] Connection reset by peer"
	during   = "\nDuring handling of the above exception, another exception occurred:\n"
	backend  = "torch.distributed.DistBackendError: "
	uniqueID = backend + "[1] is setting up NCCL communicator and retrieving ncclUniqueId from [0] via c10d key-value store by key '0', " +
		"but store->get('0') got error: "
	systemError = backend + "NCCL error in: NCCLUtils.hpp:275, unhandled system error (run with NCCL_DEBUG=INFO for details)\n" +
		"ncclSystemError: System call (e.g. socket, malloc) or external library call failed or device error.\nLast error:\n"
	timeout = "[Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9, OpType=ALLREDUCE, Timeout(ms)=600000)"
)

// caught is a traceback that begins below the top of the script. Each frame is "file: source".
func caught(exception string, frames ...string) string {
	text := "Traceback (most recent call last):\n"
	for _, frame := range frames {
		file, source, _ := strings.Cut(frame, ": ")
		if file != "train.py" {
			file = "/env/lib/python3.12/" + file
		}
		text += fmt.Sprintf("  File %q, line 7, in f\n    %s\n", file, source)
	}
	return text + exception
}

// raised is the traceback of an exception that nothing has caught.
func raised(exception string, frames ...string) string {
	return strings.Replace(caught(exception, slices.Concat([]string{"train.py: main()"}, frames)...), "in f\n", "in <module>\n", 1)
}

// ranked marks each line, as PyTorch does once the ranks have met.
func ranked(text string) string { return "[rank1]: " + strings.ReplaceAll(text, "\n", "\n[rank1]: ") }

// repeat puts each line's number in place of {N}.
func repeat(times int, line string) string {
	lines := make([]string, times)
	for i := range lines {
		lines[i] = strings.ReplaceAll(line, "{N}", fmt.Sprint(i))
	}
	return strings.Join(lines, "\n")
}

func frames(n int) string {
	return "Exception raised from run at ProcessGroupNCCL.cpp:2063 (most recent call first):\n" +
		repeat(n, "frame #{N}: <unknown function> + 0x98 (0x7f8b1257cb80 in /env/torch/lib/libtorch_cuda.so)")
}

func watchdog(reason string) string {
	what := "[PG ID 0 Rank 1] Process group watchdog thread terminated with exception: " + reason + "\n" + frames(7)
	return "[rank1]:[E ProcessGroupNCCL.cpp:2057] " + what + "\nterminate called after throwing an instance of 'c10::DistBackendError'\n  what():  " + what
}

// faulthandler is Python's dump of all threads.
func faulthandler(signal string, threads int) string {
	stack := " (most recent call first):\n" + repeat(6, `  File "/env/lib/python3.12/threading.py", line {N} in wait`) + "\n"
	return "Fatal Python error: " + signal + "\n\n" + repeat(threads, "Thread 0x00007a{N}"+stack) +
		"\nCurrent thread 0x00007b00 (most recent call first):\n" + `  File "model.py", line 40 in forward` + "\n" +
		repeat(30, `  File "train.py", line {N} in step`) + "\n\nExtension modules: numpy._core, torch._C (total: 2)"
}

func paddleStack(summary string) string {
	const rule = "--------------------------------------\n"
	return "\n" + rule + "C++ Traceback (most recent call last):\n" + rule + repeat(25, "{N}   paddle::framework::OperatorBase::Run(phi::Place const&)") +
		"\n\n" + rule + "Error Message Summary:\n" + rule + summary
}

var (
	gloo      = ranked(raised("RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:4711", c10d))
	uploads   = repeat(30, "wandb: uploading file {N}")
	assertion = "Indexing.cu:1553: indexSelectLargeIndex: block: [1,0,0], thread: [{N},0,0] Assertion `srcIndex < srcSelectDimSize` failed."
	download  = caught(reset, "urllib3/connectionpool.py: response = conn.getresponse()", "ssl.py: return self._sslobj.read(len, buffer)") + during +
		raised("requests.exceptions.ConnectionError: ('Connection aborted.', ConnectionResetError(104, 'Connection reset by peer'))",
			"requests/adapters.py: raise ConnectionError(err, request=request)")
	paddleAbort = paddleStack("FatalError: `Process abort signal` is detected by the operating system.\n" +
		"  [TimeInfo: *** Aborted at 1700000000 (unix time) ***]\n  [SignalInfo: *** SIGABRT (@0x3e8) received by PID 77 (TID 0x7fdddcb1d740) ***]")
)

func shapes() []shape { return slices.Concat(effects(), causes(), plainSockets(), dumps()) }

func ends(all ...death) []death { return all }

// effects are the words of a rank that has only waited for another, or lost it.
func effects() []shape {
	return []shape{
		{"PyTorch: the store never opens", ends(exits(1, 1,
			raised("torch.distributed.DistNetworkError: The client socket has timed out after 600000ms while trying to connect to (n1, 29500)."))),
			nobody, "client socket has timed out"},
		{"PyTorch: the store's host has gone", ends(exits(1, 1, raised("torch.distributed.DistNetworkError: failed to recv, got 0 bytes")),
			exits(0, 1, raised("FileNotFoundError: [Errno 2] No such file or directory: 'data'"))), "rank 0", "FileNotFoundError"},
		{"PyTorch: not all have joined", ends(exits(0, 1,
			raised("torch.distributed.DistStoreError: Timed out after 901 seconds waiting for workers. 1/4 workers joined."))), nobody, "1/4"},
		{"PyTorch 1: the store's timeout", ends(exits(1, 1, raised("RuntimeError: Socket Timeout", c10d))), nobody, "Socket Timeout"},
		{"PyTorch: a file store's timeout", ends(exits(1, 1, raised("RuntimeError: Wait timeout", c10d))), nobody, "Wait timeout"},
		{"LlamaFactory: rank 0 never comes", ends(exits(1, 1, ranked(raised(uniqueID+"Socket Timeout\n"+frames(40)+
			"\n. This may indicate a possible application crash on rank 0 or a network set up issue.", c10d)))), nobody, "Socket Timeout"},
		{"NCCL: a neighbour's proxy runs out of memory", ends(
			exits(1, 1, raised(backend+"NCCL error in: NCCLUtils.hpp:275, internal error\nncclInternalError: Internal check failed.\n"+
				"Last error:\nSocket recv failed while polling for opId=0x55a51966cc80", c10d)),
			exits(3, 1, raised(backend+"NCCL error in: NCCLUtils.hpp:275, unhandled cuda error\nLast error:\nCuda failure 'out of memory'", c10d))),
			"rank 3", "out of memory"},
		{"NCCL: a peer is not there", ends(exits(1, 1,
			raised(systemError+"socketStartConnect: Connect to 10.0.0.2<45763> failed : Software caused connection abort", c10d), uploads)),
			nobody, "socketStartConnect"},
		{"Gloo: the mesh lacks a peer", ends(exits(1, 1,
			raised("RuntimeError: Gloo connectFullMesh failed with [gloo/transport/tcp/pair.cc:144] no error", c10d))), nobody, "connectFullMesh"},
		{"PyTorch: all time out", ends(dies(1, abrt, watchdog(timeout)), dies(2, abrt, watchdog(timeout))), nobody, "operation timeout"},
		{"PyTorch: a download is retried, and the watchdog barks", ends(dies(1, abrt,
			caught(reset, "train.py: fetch()", "urllib3/response.py: data = self._fp_read(amt)"), "retrying", watchdog(timeout))),
			nobody, "operation timeout"},
		{"PyTorch: a victim's loader complains last", ends(exits(1, 1, gloo, caught("BrokenPipeError: [Errno 32] Broken pipe",
			"multiprocessing/queues.py: send_bytes(obj)", "multiprocessing/connection.py: n = write(self._handle, buf)")),
			exits(2, 1, raised("ValueError: bad batch"))), "rank 2", "bad batch"},
		{"JAX: another task has died", ends(dies(1, abrt,
			"F0929 17:42:48.594200 104 client.h:77] Terminating process because the JAX distributed service detected fatal errors. "+
				"This most likely indicates that another task died. absl::Status: UNAVAILABLE: Task 2 heartbeat timeout.",
			"*** Check failure stack trace: ***", repeat(14, "    @     0x7f560c7ab1{N}  (unknown)")),
			exits(2, 1, raised("jaxlib.xla_extension.XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 9 bytes."))),
			"rank 2", "RESOURCE_EXHAUSTED"},
		{"Horovod: shut down by another", ends(exits(0, 1, raised("horovod.common.exceptions.HorovodInternalError: Horovod has been shut down. "+
			"This was caused by an exception on one of the ranks.", "horovod/torch/mpi_ops.py: raise HorovodInternalError(e)")),
			exits(3, 1, raised("KeyError: 'label'"))), "rank 3", "KeyError"},
		{"DeepSpeed: a bad link, and NCCL's chatter", ends(dies(1, abrt,
			"[rank1]:[E ProcessGroupNCCL.cpp:541] found async exception when checking for NCCL errors: NCCL error: remote process exited",
			"Last error:\nNET/IB: Got completion from peer 10.0.1.23<34696> with status=5", frames(9),
			repeat(900, "n1:34:{N} [4] NCCL INFO misc/socket.cc:829 -> 3"), "n1:34:35 [4] NCCL INFO comm 0x12464df00 rank 1 - Abort COMPLETE")),
			nobody, "Got completion"},
		{"PyTorch 1: NCCL warns before the traceback", ends(exits(1, 1,
			"n1:94:95 [0] include/socket.h:390 NCCL WARN Connect to 10.38.10.112<21724> failed : Connection refused",
			repeat(12, "n1:94:95 [0] NCCL INFO bootstrap.cc:{N} -> 2"),
			raised("RuntimeError: NCCL error in: ProcessGroupNCCL.cpp:410, unhandled system error, NCCL version 2.4.8", c10d))),
			nobody, "Connection refused"},
		{"TensorFlow: a deadline, and faulthandler", ends(dies(1, abrt,
			"E base_collective_executor.cc:249] BaseCollectiveExecutor::StartAbort DEADLINE_EXCEEDED: Deadline Exceeded",
			"F grpc_server_lib.cc:103] Non-OK-status: Stop() status: UNIMPLEMENTED", faulthandler("Aborted", 20))), nobody, "DEADLINE_EXCEEDED"},
		{"TensorFlow: a worker has gone", ends(exits(0, 1, raised("tensorflow.python.framework.errors_impl.UnavailableError: "+
			"Collective ops is aborted by: cluster check alive failed, /job:worker/replica:0/task:2 is down\nThe error could be from a previous operation.")),
			exits(2, 1, raised("ValueError: bad batch"))), "rank 2", "bad batch"},
		{"Accelerate: a loader waits for rank 0's batch", ends(exits(1, 1, raised("RuntimeError: Connection reset by peer", loader, c10d)),
			dies(0, term, raised("KeyError: 'text'"))), "rank 0", "KeyError"},
		{"Orbax: a barrier times out", ends(exits(1, 1,
			raised("jaxlib.xla_extension.XlaRuntimeError: DEADLINE_EXCEEDED: Barrier timed out. Id: finalize"))), nobody, "Barrier timed out"},
		{"Paddle: its store's host has gone", ends(exits(1, 1, raised("ValueError: (InvalidArgument) TCP receive error. Details: Success.\n"+
			"  [Hint: Expected byte_received > 0, but received byte_received:0 <= 0:0.] (at /paddle/paddle/phi/core/distributed/store/tcp_utils.h:107)",
			"paddle/distributed/parallel.py: default_store = core.create_or_get_global_tcp_store()")), exits(0, 1, raised("KeyError: 'lr'"))), "rank 0", "KeyError"},
		{"Paddle: it prints a stack when it is stopped", ends(exits(0, 1, gloo),
			dies(1, term, paddleStack("FatalError: `Termination signal` is detected by the operating system."))), nobody, "closed by peer"},
		{"Lightning: our TERM kills an innocent rank's loader", ends(exits(0, 1, gloo),
			dies(1, term, raised("RuntimeError: DataLoader worker (pid 80) is killed by signal: Terminated.", loader))), nobody, "closed by peer"},
		{"PyTorch: a barrier fails while a download's error is handled", ends(exits(0, 1, gloo),
			exits(1, 1, download, during, raised("RuntimeError: Connection closed by peer", c10d))), nobody, "closed by peer"},
	}
}

// causes are a rank's own, though most have words that a victim's might have.
func causes() []shape {
	return []shape{
		{"PyTorch: a loader is killed", ends(exits(0, 1, gloo), exits(1, 1, ranked(raised(reset, loader,
			"multiprocessing/resource_sharer.py: c = Client(address)", "multiprocessing/connection.py: chunk = read(handle, remaining)")))),
			"rank 1", "ConnectionResetError"},
		{"PyTorch: a loader is killed, and PyTorch says so", ends(exits(0, 1, gloo), exits(1, 1, caught(reset, loader),
			"\nThe above exception was the direct cause of the following exception:\n",
			raised("RuntimeError: DataLoader worker (pid(s) 801) exited unexpectedly", loader))), "rank 1", "exited unexpectedly"},
		{"PyTorch: a dataset's server hangs up", ends(exits(2, 1,
			raised("ConnectionResetError: Caught ConnectionResetError in DataLoader worker process 0.", loader),
			"Original "+caught(reset, "torch/utils/data/_utils/worker.py: data = fetcher.fetch(index)", recv))), "rank 2", "Errno 104"},
		{"requests: a download fails on two ranks", ends(exits(0, 1, gloo), exits(2, 1, download), exits(3, 1, download)), "rank 2", "requests.exceptions"},
		{"boto: an upload fails", ends(exits(1, 1, gloo), exits(0, 1, raised(
			`botocore.exceptions.ResponseStreamingError: ("Connection broken: ConnectionResetError(104, 'Connection reset by peer')")`))),
			"rank 0", "botocore"},
		{"curl: a script's download fails", ends(exits(2, 56, "curl: (56) Recv failure: Connection reset by peer")), "rank 2", "curl"},
		{"Python: a reset from nowhere", ends(exits(0, 1, gloo), exits(1, 1, raised(reset))), "rank 1", "ConnectionResetError"},
		{"Python: a pipe to a child breaks", ends(exits(1, 1,
			raised("BrokenPipeError: [Errno 32] Broken pipe", "multiprocessing/connection.py: self._send(header + buf)"))), "rank 1", "BrokenPipeError"},
		{"PyTorch: the port is taken", ends(exits(0, 1, raised("torch.distributed.DistNetworkError: The server socket has failed to listen "+
			"on any local network address. port: 29500, code: -98, name: EADDRINUSE, message: address already in use"))), "rank 0", "EADDRINUSE"},
		{"NCCL: two ranks on one GPU", ends(exits(2, 1, raised(backend+"NCCL error in: NCCLUtils.hpp:275, invalid usage\n"+
			"ncclInvalidUsage: This usually reflects invalid usage of NCCL library.\nLast error:\n"+
			"Duplicate GPU detected : rank 3 and rank 2 both on CUDA device e2000", c10d), uploads)), "rank 2", "Duplicate GPU"},
		{"NCCL: /dev/shm is too small", ends(exits(1, 1,
			raised(systemError+"Error while creating shared memory segment /dev/shm/nccl-x (size 9637888)", c10d))), "rank 1", "/dev/shm"},
		{"PyTorch: a wrong argument", ends(exits(1, 1,
			raised("TypeError: Expected timeout argument to be of type datetime.timedelta", c10d))), "rank 1", "TypeError"},
		{"PyTorch: chatter, then a plain exit", ends(exits(1, 2,
			"[W socket.cpp:207] [c10d] The hostname of the client socket cannot be retrieved. err=-3",
			"[Gloo] Rank 1 is connected to 3 peer ranks.", "no such dataset")), "rank 1", "no such dataset"},
		{"PyTorch: the watchdog meets a CUDA error", ends(dies(0, abrt, watchdog("NCCL error: remote process exited")),
			dies(1, abrt, watchdog("CUDA error: unknown error"))), "rank 1", "unknown error"},
		{"PyTorch: aborted, because of its own ECC error", ends(exits(0, 1, gloo),
			dies(1, abrt, raised(backend+"NCCL communicator was aborted on rank 1."), watchdog("CUDA error: uncorrectable ECC error encountered"))),
			"rank 1", "uncorrectable ECC"},
		{"PyTorch: an exception, then a timeout on the way out", ends(dies(1, abrt, raised("ValueError: bad batch"), watchdog(timeout))),
			"rank 1", "bad batch"},
		{"DeepSpeed: the loss scale", ends(exits(0, 1, gloo), dies(2, term, ranked(raised("Exception: Current loss scale already at minimum",
			"deepspeed/runtime/fp16/loss_scaler.py: raise Exception(")), uploads)), "rank 2", "loss scale"},
		{"Linux: killed for memory", ends(exits(0, 1, gloo), dies(3, kill, "step 40")), "rank 3", "step 40"},
		{"XLA: a crash outweighs the words before it", ends(dies(1, segv,
			"E nccl_utils.cc:191] Aborting communicator: 0x5555a108ff90 due to async NCCL error: remote process exited or there was a network error")),
			"rank 1", "async NCCL error"},
		{"PyTorch: the monitor complains after an exception", ends(exits(0, 1, gloo), exits(2, 1, ranked(raised("OSError: [Errno 5] Input/output error")),
			"[rank2]:[W TCPStore.cpp:125] [c10d] recvValue failed on SocketImpl(fd=76): Connection reset by peer", frames(9),
			`[rank2]:[W ProcessGroupNCCL.cpp:1659] Failed to check the "should dump" flag on TCPStore`)), "rank 2", "Errno 5"},
		{"PyTorch: the thread that pins memory dies first", ends(exits(0, 1, gloo), exits(1, 1, "Exception in thread Thread-2:",
			caught(reset, "threading.py: self.run()", "multiprocessing/resource_sharer.py: c = Client(address)"),
			ranked(raised("RuntimeError: Pin memory thread exited unexpectedly", loader)))), "rank 1", "Pin memory"},
		{"redis: a cache hangs up", ends(exits(0, 1, gloo), exits(1, 1, raised(
			"redis.exceptions.ConnectionError: Error while reading from cache:6379 : (104, 'Connection reset by peer')",
			"redis/connection.py: response = self._parser.read_response()"))), "rank 1", "redis"},
		{"urllib: a download times out below FSDP", ends(exits(1, 1, ranked(raised("TimeoutError: The read operation timed out",
			"torch/distributed/fsdp/_init_utils.py: fn(module)", "urllib/request.py: r = h.getresponse()", "ssl.py: return self._sslobj.read(len)")))), "rank 1", "TimeoutError"},
	}
}

// plainSockets are trainers that talk to their peers without a library.
func plainSockets() []shape {
	const inGo = "read tcp 10.0.0.1:4000->10.0.0.2:5000: read: connection reset by peer"
	return []shape{
		{"C: a peer crashes", ends(exits(0, 1, "recv: Connection reset by peer"), dies(2, segv)), "rank 2", ""},
		{"C: one loses a connection", ends(exits(0, 1, "send: Broken pipe")), nobody, "Broken pipe"},
		{"Go: a peer panics", ends(exits(0, 1, inGo), exits(1, 2, "panic: runtime error: index out of range [5] with length 3\n",
			repeat(40, "goroutine {N} [running]:\nmain.step(0xc000012345)\n\t/src/main.go:12 +0x1d\nmain.main()\n\t/src/main.go:30 +0x25\n"))),
			"rank 1", "index out of range"},
		{"Go: all lose their connections", ends(exits(0, 1, inGo), exits(1, 1, `Post "http://n1:80/grad": `+inGo)), nobody, "reset"},
		{"Python: a peer raises, and is slow to exit", ends(exits(0, 1, raised(reset, recv)), dies(1, term, raised("ValueError: bad batch"))),
			"rank 1", "bad batch"},
		{"Python: a peer leaves early", ends(exits(1, 0), exits(0, 1, raised(reset))), "rank 1", ""},
		{"Python: one loses a connection", ends(exits(0, 1, raised(reset, recv))), nobody, "ConnectionResetError"},
		{"Python: all lose their connections", ends(exits(0, 1, raised(reset)), exits(1, 1, raised(reset))), nobody, "ConnectionResetError"},
	}
}

// dumps have the reason far from the end of the output, or from the traceback.
func dumps() []shape {
	const hang = "HW Exception by GPU node-4 (Agent handle: 0x55fea5592860) reason :GPU Hang"
	steps := repeat(3000, "step {N}: loss 0.5")
	return []shape{
		{"ROCm: faulthandler follows", ends(dies(1, abrt, steps, hang, faulthandler("Aborted", 4))), "rank 1", "GPU Hang"},
		{"ROCm: a dump of 2,000 threads", ends(dies(1, abrt, steps, hang, faulthandler("Aborted", 2000))), "rank 1", "GPU Hang"},
		{"glibc: faulthandler follows", ends(dies(1, abrt, steps, "free(): invalid pointer", faulthandler("Aborted", 300), uploads)),
			"rank 1", "invalid pointer"},
		{"Python: the thread that crashed", ends(dies(1, segv, faulthandler("Segmentation fault", 300))), "rank 1", "model.py"},
		{"UCX: a backtrace follows", ends(dies(1, segv, "[n1:28:0:29] Caught signal 11 (Segmentation fault: address not mapped to object at address 0x48)",
			"==== backtrace (tid: 29) ====", repeat(60, " {N}  /usr/lib/libnccl.so(+0x120057) [0x7ff1c18c1057]"), "=================")),
			"rank 1", "Caught signal 11"},
		{"NCCL: its last error, then an abort", ends(dies(1, abrt,
			raised(backend+"NCCL error in: NCCLUtils.cpp:77, unhandled cuda error\nLast error:\nCuda failure 999 'unknown error'"),
			"terminate called after throwing an instance of 'c10::Error'\n  what():  CUDA error: unknown error", frames(30))), "rank 1", "Cuda failure 999"},
		{"CUDA: assertions come first", ends(exits(1, 1, steps, repeat(4096, assertion),
			ranked(raised("RuntimeError: CUDA error: device-side assert triggered")), steps, steps)), "rank 1", "srcIndex < srcSelectDimSize"},
		{"CUDA: assertions, then the watchdog", ends(dies(1, abrt, repeat(64, assertion), watchdog("CUDA error: device-side assert triggered"))),
			"rank 1", "srcIndex < srcSelectDimSize"},
		{"Paddle: what() has the reason", ends(dies(1, abrt, "terminate called after throwing an instance of 'phi::enforce::EnforceNotMet'",
			"  what():  (External) CUDA error(719), unspecified launch failure.", paddleAbort)), "rank 1", "CUDA error(719)"},
		{"Paddle: what() begins with a stack", ends(dies(1, abrt, "terminate called after throwing an instance of 'phi::enforce::EnforceNotMet'",
			"  what():  ", paddleStack("ExternalError: CUBLAS error(13)."), paddleAbort)), "rank 1", "CUBLAS error(13)"},
		{"Paddle: an exception begins with a stack", ends(exits(1, 1,
			raised("OSError: \n"+paddleStack("ExternalError: CUDNN error(8).")), uploads)), "rank 1", "CUDNN error(8)"},
		{"ms-swift: NCCL warns after the traceback", ends(exits(1, 1, ranked(raised("RuntimeError: NCCL Error 2: unhandled system error", c10d)),
			"n1:14:15 [0] misc/ibvwrap.cc:182 NCCL WARN Call to ibv_reg_mr_iova2 failed with error Invalid argument",
			repeat(40, "n1:14:15 [0] NCCL INFO transport/net_ib.cc:{N} -> 2"), uploads)), "rank 1", "ibv_reg_mr_iova2"},
		{"PyTorch: a loader lacks shared memory", ends(exits(1, 1,
			"ERROR: Unexpected bus error encountered in worker. This might be caused by insufficient shared memory (shm).",
			raised("RuntimeError: DataLoader worker (pid 80) exited unexpectedly", loader))), "rank 1", "shared memory"},
		{"Open MPI: its handler prints a backtrace", ends(dies(1, abrt, "double free or corruption (out)", "[n1:77] *** Process received signal ***",
			"[n1:77] Signal: Aborted (6)", repeat(30, "[n1:77] [{N}] /lib/libc.so.6(+0x42520)[0x7f5d45121bb0]"), "[n1:77] *** End of error message ***")),
			"rank 1", "double free"},
		{"MXNet: a check fails", ends(exits(1, 1, raised("mxnet.base.MXNetError: Traceback (most recent call last):\n"+
			repeat(9, "  [bt] ({N}) /env/libmxnet.so(+0x307d3b) [0x7f5d45121bb0]")+"\nMXNetError: Check failed: shape mismatch"), uploads)), "rank 1", "shape mismatch"},
		{"Rust: a panic and its backtrace", ends(exits(1, 101, "thread 'main' panicked at src/main.rs:4:5:\nno such shard\nstack backtrace:",
			repeat(50, "  {N}: core::panicking::panic_fmt\n             at /rustc/library/core/src/panicking.rs:72:14"))), "rank 1", "no such shard"},
		{"ROCm: a queue's dump follows", ends(dies(1, abrt, "Memory access fault by GPU node-2 (Agent handle: 0x55fea5592860) on address 0x7fc133800000.",
			repeat(200, "wave {N} halted, lanes all"))), "rank 1", "Memory access fault"},
	}
}
