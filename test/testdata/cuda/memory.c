/* A GPU's memory is the host's. It is never given back, but costs nothing until it is written.
 * Copies happen at once, whatever their stream is waiting for; PyTorch then waits for the stream itself.
 */
#include <string.h>
#include <sys/mman.h>

#include "standin.h"

cudaError_t cudaMalloc(void **memory, size_t size)
{
	if (size > GPU_MEMORY)
		return fail(cudaErrorMemoryAllocation);
	*memory = mmap(NULL, size ? size : 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	return *memory == MAP_FAILED ? fail(cudaErrorMemoryAllocation) : cudaSuccess;
}

cudaError_t cudaMallocHost(void **memory, size_t size) { return cudaMalloc(memory, size); }
cudaError_t cudaHostAlloc(void **memory, size_t size, unsigned flags) { return cudaMalloc(memory, size); }
cudaError_t cudaMallocAsync(void **memory, size_t size, cudaStream_t stream) { return cudaMalloc(memory, size); }

cudaError_t cudaMallocFromPoolAsync(void **memory, size_t size, cudaMemPool_t pool, cudaStream_t stream)
{
	return cudaMalloc(memory, size);
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total)
{
	*free = *total = GPU_MEMORY;
	return cudaSuccess;
}

cudaError_t cudaHostGetDevicePointer(void **on_device, void *on_host, unsigned flags)
{
	*on_device = on_host;
	return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *pointer)
{
	attributes->type = cudaMemoryTypeDevice;
	attributes->devicePointer = (void *)pointer;
	attributes->hostPointer = NULL;
	return cudaGetDevice(&attributes->device);
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t size, enum cudaMemcpyKind kind)
{
	memmove(to, from, size);
	return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind kind, cudaStream_t stream)
{
	return cudaMemcpy(to, from, size, kind);
}
