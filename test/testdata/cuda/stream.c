/* Streams, events and launches. A stream is its last work, and an event is the work that it was recorded after.
 * Only three kinds of kernel take time: NCCL's, that of torch.cuda._sleep, and a product of matrices.
 */
#include <cuda.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "standin.h"

#define CYCLES_PER_SECOND 2e9

struct CUstream_st {
	struct work *_Atomic last;
};

struct CUevent_st {
	struct work *_Atomic after;
};

static cudaStream_t resolve(cudaStream_t stream)
{
	static struct CUstream_st default_stream;
	return !stream || stream == cudaStreamLegacy || stream == cudaStreamPerThread ? &default_stream : stream;
}

cudaError_t append(cudaStream_t stream, struct work work)
{
	static pthread_mutex_t appending = PTHREAD_MUTEX_INITIALIZER;
	pthread_mutex_lock(&appending);
	work.after = resolve(stream)->last;
	/* Most kernels find their stream free, and so are over at once. */
	if (work.calls || work.seconds || !is_done(work.after) || !is_done(work.also_after))
		resolve(stream)->last = enqueue(work);
	pthread_mutex_unlock(&appending);
	return cudaSuccess;
}

cudaError_t cudaStreamCreate(cudaStream_t *stream)
{
	*stream = calloc(1, sizeof **stream);
	return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) { return cudaStreamCreate(stream); }
cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority) { return cudaStreamCreate(stream); }
cudaError_t cudaStreamQuery(cudaStream_t stream) { return is_done(resolve(stream)->last) ? cudaSuccess : cudaErrorNotReady; }

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest)
{
	*least = 0;
	*greatest = -5;
	return cudaSuccess;
}

cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long *id)
{
	*id = (uintptr_t)resolve(stream);
	return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags)
{
	return append(stream, (struct work){.also_after = event->after});
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
	await_work(resolve(stream)->last);
	return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize(void)
{
	await_all_work();
	return cudaSuccess;
}

/* There are no CUDA graphs. */

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status)
{
	*status = cudaStreamCaptureStatusNone;
	return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, enum cudaStreamCaptureStatus *status, unsigned long long *id,
	cudaGraph_t *graph, const cudaGraphNode_t **nodes, const cudaGraphEdgeData **edges, size_t *count)
{
	return cudaStreamIsCapturing(stream, status);
}

cudaError_t cudaEventCreate(cudaEvent_t *event)
{
	*event = calloc(1, sizeof **event);
	return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
	event->after = resolve(stream)->last;
	return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags)
{
	return cudaEventRecord(event, stream);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) { return cudaEventCreate(event); }
cudaError_t cudaEventQuery(cudaEvent_t event) { return is_done(event->after) ? cudaSuccess : cudaErrorNotReady; }

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
	await_work(event->after);
	return cudaSuccess;
}

/* NCCL launches through the driver, once it has set up all that the calls need. */

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction kernel, void **arguments, void **extra)
{
	append(config->hStream, (struct work){.calls = take_calls()});
	return CUDA_SUCCESS;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void *argument)
{
	function(argument);
	return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *kernel)
{
	/* The struct's end differs between versions of CUDA, so only its first fields are written. */
	memset(attributes, 0, offsetof(struct cudaFuncAttributes, preferredShmemCarveout));
	attributes->maxThreadsPerBlock = 1024;
	return cudaSuccess;
}

/* PyTorch launches through code that nvcc wrote. That registers each kernel by name when the library is
 * loaded, and turns kernel<<<grid, block, shared, stream>>>(...) into a push, a pop and a launch.
 */

static const void *spin_kernel;
static __thread cudaStream_t pushed_stream;

void **__cudaRegisterFatBinary(void *binary)
{
	static void *handle;
	return &handle;
}

void __cudaRegisterFunction(void **binary, const void *kernel, const char *name)
{
	if (strstr(name, "spin_kernel"))
		spin_kernel = kernel;
}

cudaError_t __cudaGetKernel(const void **handle, const void *kernel)
{
	*handle = kernel;
	return cudaSuccess;
}

cudaError_t __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream)
{
	pushed_stream = stream;
	return cudaSuccess;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, cudaStream_t *stream)
{
	*stream = pushed_stream;
	return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared, cudaStream_t stream)
{
	int64_t cycles = kernel == spin_kernel ? *(int64_t *)arguments[0] : 0;
	return append(stream, (struct work){.seconds = cycles / CYCLES_PER_SECOND});
}

cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared, cudaStream_t stream)
{
	return __cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}
