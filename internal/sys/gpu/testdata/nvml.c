/* A double of libnvidia-ml.so.1, steered by the environment.
 *
 *   FAKE_NVML_GPUS=N           N GPUs (default 0), with UUIDs
 *                              GPU-0000000I-0000-0000-0000-000000000000
 *   FAKE_NVML_MIG=I,...        these GPUs are in MIG mode, with slots 0 and 2 of 3 filled:
 *                              MIG-0000000I-000S-0000-0000-000000000000
 *   FAKE_NVML_DENIED=I,...     these GPUs give "no permission"
 *   FAKE_NVML_LOST=I,...       these GPUs have fallen off the bus
 *   FAKE_NVML_CPUS=0-1,8:2-3   each GPU's near CPUs, separated by colons
 *   FAKE_NVML_INIT=MODE        hang, crash, no-driver, mismatch or banner
 *   FAKE_NVML_LOG=FILE         each initialisation appends its pid to FILE
 *   FAKE_NVML_DIR=DIR          a file there takes the place of the variable with its name,
 *                              so that a GPU can break while a job runs
 *
 * These files in DIR hold numbers for GPU I. Without one, the answer is "not supported".
 *
 *   load.I      utilisation of the GPU and of its memory
 *   action.I    the recovery action, field 230
 *   used.I      MiB of memory in use
 *   slowed.I    the bits of the reasons for a lower clock
 *
 * If there is a file busy.I, the GPU's load follows from that of the stand-in for CUDA, test/testdata/cuda:
 * the GPU is busy while some process has a lock on byte 0, and has memory traffic while one has byte 1.
 *
 * With -DOLD_DRIVER it lacks the functions for those, for MIG, for affinity and for NCCL.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK = 0, NOT_SUPPORTED = 3, NO_PERMISSION = 4, NOT_FOUND = 6, NO_DRIVER = 9, LOST = 15, MISMATCH = 18 };

/* A handle is as large as a pointer. slot is -1 for a whole GPU. */
typedef struct { int32_t gpu, slot; } device;

static const char *setting(const char *name)
{
	const char *value = getenv(name), *dir = getenv("FAKE_NVML_DIR");
	char *text = calloc(1, 4096);
	snprintf(text, 4096, "%s/%s", dir ? dir : "/nonexistent", name);
	FILE *file = fopen(text, "r");
	if (file) {
		value = fscanf(file, "%4095[^\n]", text) == 1 ? text : "";
		fclose(file);
	}
	return value ? value : "";
}

/* listed says whether n is in ranges such as "0-3,6", which end at any other character. */
static int listed(const char *ranges, long n)
{
	while (*ranges >= '0' && *ranges <= '9') {
		char *end;
		long first = strtol(ranges, &end, 10);
		long last = *end == '-' ? strtol(end + 1, &end, 10) : first;
		if (first <= n && n <= last)
			return 1;
		ranges = end + (*end == ',');
	}
	return 0;
}

int nvmlInit_v2(void)
{
	const char *mode = setting("FAKE_NVML_INIT");
	FILE *log = fopen(setting("FAKE_NVML_LOG"), "a");
	if (log) {
		fprintf(log, "%d\n", getpid());
		fclose(log);
	}
	while (!strcmp(mode, "hang"))
		pause();
	if (!strcmp(mode, "crash"))
		raise(SIGSEGV);
	if (!strcmp(mode, "banner")) {
		printf("!!!!\nWARNING: a banner with no last newline");
		fflush(stdout);
	}
	return !strcmp(mode, "no-driver") ? NO_DRIVER : !strcmp(mode, "mismatch") ? MISMATCH : OK;
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
	*count = atoi(setting("FAKE_NVML_GPUS"));
	return OK;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, device *d)
{
	*d = (device){index, -1};
	if (listed(setting("FAKE_NVML_LOST"), index))
		return LOST;
	return listed(setting("FAKE_NVML_DENIED"), index) ? NO_PERMISSION : OK;
}

int nvmlDeviceGetUUID(device d, char *uuid, unsigned size)
{
	int whole = d.slot < 0;
	snprintf(uuid, size, "%s-%08x-%04x-0000-0000-000000000000", whole ? "GPU" : "MIG", d.gpu, whole ? 0 : d.slot);
	return OK;
}

#ifndef OLD_DRIVER
static int numbers(const char *kind, device d, unsigned *first, unsigned *second)
{
	char name[32];
	snprintf(name, sizeof name, "%s.%d", kind, d.gpu);
	*first = *second = 0;
	return sscanf(setting(name), "%u %u", first, second) > 0 ? OK : NOT_SUPPORTED;
}

static int is_locked(int file, int byte)
{
	struct flock holder = {.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
	fcntl(file, F_OFD_GETLK, &holder);
	return holder.l_type != F_UNLCK;
}

int nvmlDeviceGetUtilizationRates(device d, unsigned *load)
{
	char path[4096];
	snprintf(path, sizeof path, "%s/busy.%d", setting("FAKE_NVML_DIR"), d.gpu);
	int file = open(path, O_RDONLY);
	if (file < 0)
		return numbers("load", d, load, load + 1);
	load[0] = is_locked(file, 0) ? 100 : 0;
	load[1] = is_locked(file, 1) ? 30 : 0;
	close(file);
	return OK;
}

int nvmlDeviceGetCurrentClocksEventReasons(device d, unsigned *halves) { return numbers("slowed", d, halves, halves + 1); }

typedef struct { uint64_t total, free, used; } memory_info;
typedef struct { unsigned id, scope; int64_t at, latency; unsigned type, code, value[2]; } field;

int nvmlDeviceGetMemoryInfo(device d, memory_info *memory)
{
	unsigned used, none;
	int code = numbers("used", d, &used, &none);
	memory->used = (uint64_t)used << 20;
	return code;
}

int nvmlDeviceGetFieldValues(device d, int count, field *fields)
{
	for (int i = 0; i < count; i++)
		fields[i].code = fields[i].id == 230 ? numbers("action", d, fields[i].value, fields[i].value + 1) : NOT_SUPPORTED;
	return OK;
}

int nvmlDeviceGetMigMode(device d, unsigned *current, unsigned *pending)
{
	const char *mig = setting("FAKE_NVML_MIG");
	*current = *pending = listed(mig, d.gpu);
	return *mig ? OK : NOT_SUPPORTED;
}

int nvmlDeviceGetMaxMigDeviceCount(device d, unsigned *count)
{
	(void)d;
	*count = 3;
	return OK;
}

int nvmlDeviceGetMigDeviceHandleByIndex(device d, unsigned slot, device *instance)
{
	*instance = (device){d.gpu, slot};
	return slot == 1 ? NOT_FOUND : OK;
}

int nvmlDeviceGetCpuAffinity(device d, unsigned words, unsigned long *mask)
{
	const unsigned bits = 8 * sizeof *mask;
	const char *cpus = setting("FAKE_NVML_CPUS");
	for (int i = 0; i < d.gpu; i++) {
		const char *colon = strchr(cpus, ':');
		cpus = colon ? colon + 1 : "";
	}
	if (!*cpus || d.slot >= 0)
		return NOT_SUPPORTED;
	memset(mask, 0, words * sizeof *mask);
	for (unsigned cpu = 0; cpu < words * bits; cpu++)
		mask[cpu / bits] |= (unsigned long)listed(cpus, cpu) << cpu % bits;
	return OK;
}

/* The rest is for NCCL and PyTorch. They find GPUs like H100s, with no links between them. */

enum { FIRST_BUS = 0x10, P2P_NOT_SUPPORTED = 5 };

int nvmlInit(void) { return nvmlInit_v2(); }
int nvmlShutdown(void) { return OK; }
int nvmlDeviceGetHandleByIndex(unsigned index, device *d) { return nvmlDeviceGetHandleByIndex_v2(index, d); }

const char *nvmlErrorString(int code)
{
	switch (code) {
	case NOT_SUPPORTED: return "Not Supported";
	case NO_PERMISSION: return "Insufficient Permissions";
	case NO_DRIVER: return "Driver Not Loaded";
	case LOST: return "GPU is lost";
	case MISMATCH: return "Driver/library version mismatch";
	default: return "Unknown Error";
	}
}

int nvmlDeviceGetHandleByPciBusId(const char *id, device *d)
{
	return nvmlDeviceGetHandleByIndex_v2(strtol(strchr(id, ':') + 1, NULL, 16) - FIRST_BUS, d);
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *id, device *d) { return nvmlDeviceGetHandleByPciBusId(id, d); }

int nvmlDeviceGetComputeRunningProcesses(device d, unsigned *count, void *processes)
{
	*count = 0;
	return OK;
}

int nvmlSystemGetCudaDriverVersion_v2(int *version)
{
	*version = 13000;
	return OK;
}

int nvmlDeviceGetIndex(device d, unsigned *index)
{
	*index = d.gpu;
	return OK;
}

int nvmlDeviceGetCudaComputeCapability(device d, int *major, int *minor)
{
	*major = 9;
	*minor = 0;
	return OK;
}

int nvmlDeviceGetP2PStatus(device from, device to, int capability, int *status)
{
	*status = P2P_NOT_SUPPORTED;
	return OK;
}

typedef struct { char short_id[16]; unsigned domain, bus, device, model, subsystem; char id[32]; } pci_info;

int nvmlDeviceGetPciInfo_v3(device d, pci_info *pci)
{
	*pci = (pci_info){.bus = FIRST_BUS + d.gpu};
	snprintf(pci->short_id, sizeof pci->short_id, "0000:%02X:00.0", pci->bus);
	snprintf(pci->id, sizeof pci->id, "00000000:%02X:00.0", pci->bus);
	return OK;
}

int nvmlDeviceGetCurrPcieLinkGeneration(device d, unsigned *generation)
{
	*generation = 5;
	return OK;
}

int nvmlDeviceGetCurrPcieLinkWidth(device d, unsigned *lanes)
{
	*lanes = 16;
	return OK;
}

/* These need only exist. */
int nvmlDeviceGetGpuFabricInfoV(void) { return NOT_SUPPORTED; }
int nvmlDeviceGetNvLinkCapability(void) { return NOT_SUPPORTED; }
int nvmlDeviceGetNvLinkRemoteDeviceType(void) { return NOT_SUPPORTED; }
int nvmlDeviceGetNvLinkRemotePciInfo_v2(void) { return NOT_SUPPORTED; }
int nvmlDeviceGetNvLinkState(void) { return NOT_SUPPORTED; }
int nvmlDeviceGetPciInfoExt(void) { return NOT_SUPPORTED; }
int nvmlDeviceGetPcieLinkMaxSpeed(void) { return NOT_SUPPORTED; }
int nvmlDeviceGetPlatformInfo(void) { return NOT_SUPPORTED; }
#endif
