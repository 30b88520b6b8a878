/* Which GPUs there are: FAKE_NVML_GPUS of them, like H100s with no links between them.
 * Their UUIDs and bus ids are those that the double of NVML gives.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "standin.h"

enum { MAX_GPUS = 16, FIRST_BUS = 0x10 };

static int visible[MAX_GPUS], visible_count;
static __thread int current;
static __thread cudaError_t last_error;

static void read_visible_devices(void)
{
	int installed = atoi(getenv("FAKE_NVML_GPUS"));
	const char *list = getenv("CUDA_VISIBLE_DEVICES");
	if (!list) {
		for (; visible_count < installed; visible_count++)
			visible[visible_count] = visible_count;
		return;
	}
	char *rest = strdup(list);
	while (rest && visible_count < MAX_GPUS) {
		const char *entry = strsep(&rest, ",");
		unsigned gpu;
		bool parsed = sscanf(entry, "GPU-%8x", &gpu) == 1 || sscanf(entry, "%u", &gpu) == 1;
		if (!parsed || gpu >= installed)
			return; /* CUDA too keeps the entries before a bad one */
		visible[visible_count++] = gpu;
	}
}

/* CUDA reads the variable at its first use, so a trainer can set it until then. */
static int count(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, read_visible_devices);
	return visible_count;
}

static int gpu_of(int device) { return device < count() ? visible[device] : -1; }

int current_gpu(void) { return gpu_of(current); }

cudaError_t fail(cudaError_t error) { return last_error = error; }

cudaError_t cudaPeekAtLastError(void) { return last_error; }

cudaError_t cudaGetLastError(void)
{
	cudaError_t error = last_error;
	last_error = cudaSuccess;
	return error;
}

const char *cudaGetErrorString(cudaError_t error)
{
	switch (error) {
	case cudaErrorMemoryAllocation: return "out of memory";
	case cudaErrorInvalidDevice: return "invalid device ordinal";
	default: return "unknown error";
	}
}

const char *cudaGetErrorName(cudaError_t error) { return cudaGetErrorString(error); }

static cudaError_t answer(int *to, int value)
{
	*to = value;
	return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *version) { return answer(version, CUDART_VERSION); }
cudaError_t cudaRuntimeGetVersion(int *version) { return answer(version, CUDART_VERSION); }
cudaError_t cudaGetDeviceCount(int *devices) { return answer(devices, count()); }
cudaError_t cudaGetDevice(int *device) { return answer(device, current); }
cudaError_t cudaSetDevice(int device) { return device < count() ? answer(&current, device) : fail(cudaErrorInvalidDevice); }
cudaError_t cudaDeviceCanAccessPeer(int *can, int device, int peer) { return answer(can, false); }

cudaError_t cudaDeviceGetPCIBusId(char *id, int size, int device)
{
	snprintf(id, size, "0000:%02X:00.0", FIRST_BUS + gpu_of(device));
	return cudaSuccess;
}

cudaError_t cudaDeviceGetByPCIBusId(int *device, const char *id)
{
	int gpu = strtol(strchr(id, ':') + 1, NULL, 16) - FIRST_BUS;
	for (int i = 0; i < count(); i++)
		if (visible[i] == gpu)
			return answer(device, i);
	return fail(cudaErrorInvalidDevice);
}

static const struct cudaDeviceProp h100 = {
	.name = "stand-in",
	.major = 9,
	.totalGlobalMem = GPU_MEMORY,
	.multiProcessorCount = 132,
	.warpSize = 32,
	.maxThreadsPerBlock = 1024,
	.maxThreadsPerMultiProcessor = 2048,
	.maxThreadsDim = {1024, 1024, 64},
	.maxGridSize = {INT32_MAX, 65535, 65535},
	.sharedMemPerBlock = 48 << 10,
	.sharedMemPerBlockOptin = 227 << 10,
	.sharedMemPerMultiprocessor = 228 << 10,
};

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device)
{
	*properties = h100;
	properties->uuid.bytes[3] = gpu_of(device);
	properties->pciBusID = FIRST_BUS + gpu_of(device);
	return cudaSuccess;
}

/* The 0 for all others turns off what NCCL would try next: mapped memory, multicast and RDMA. */
cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device)
{
	switch (attribute) {
	case cudaDevAttrComputeCapabilityMajor: return answer(value, h100.major);
	case cudaDevAttrMultiProcessorCount: return answer(value, h100.multiProcessorCount);
	case cudaDevAttrWarpSize: return answer(value, h100.warpSize);
	case cudaDevAttrMaxThreadsPerBlock: return answer(value, h100.maxThreadsPerBlock);
	case cudaDevAttrMaxSharedMemoryPerBlock: return answer(value, h100.sharedMemPerBlock);
	case cudaDevAttrMaxSharedMemoryPerBlockOptin: return answer(value, h100.sharedMemPerBlockOptin);
	case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return answer(value, h100.sharedMemPerMultiprocessor);
	default: return answer(value, 0);
	}
}

/* The driver's API has the same numbers for devices, attributes and success. */

int cuDeviceGet(int *handle, int device) { return answer(handle, device); }
int cuCtxGetDevice(int *device) { return cudaGetDevice(device); }
int cuDeviceGetAttribute(int *value, int attribute, int device) { return cudaDeviceGetAttribute(value, attribute, device); }
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) { return answer(active, device == current); }

int cuDeviceGetUuid(cudaUUID_t *uuid, int device)
{
	*uuid = (cudaUUID_t){.bytes[3] = gpu_of(device)};
	return cudaSuccess;
}

int cuCtxGetCurrent(const void **context)
{
	*context = &visible[current];
	return cudaSuccess;
}
