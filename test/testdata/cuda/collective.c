/* What NCCL's kernels wait for. These functions come before NCCL's own of the same names. They note each call
 * and pass it on, and the kernel that NCCL launches next stands for the calls noted so far.
 *
 * A communicator's ranks share a file, where each counts the calls that its GPU has started. A collective is
 * finished once every rank has started as many of that kind. So ranks that call different ones wait for ever.
 */

/* This keeps nccl.h from including the headers for half floats, which need yet another package. */
#define __CUDA_FP16_H__
#define __CUDA_BF16_H__

#include <fcntl.h>
#include <nccl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "standin.h"

#define REAL(function) ((__typeof__(&function))nccl_function(#function))

enum {
	MAX_RANKS = 16,
	MAX_COMMUNICATORS = 256,
	BUFFERED_BYTES = 4096, /* a send of this size fits in NCCL's buffer, so it does not wait for the receiver */
};

enum kind { ALL_GATHER, ALL_REDUCE, ALL_TO_ALL, BROADCAST, REDUCE, REDUCE_SCATTER, SEND, RECEIVE, KINDS };

/* By rank, kind and peer. A collective's peer is 0. */
typedef atomic_int counts[MAX_RANKS][KINDS][MAX_RANKS];

struct communicator {
	ncclComm_t handle;
	uint64_t id; /* the same on all its ranks */
	counts *started;
	int splits;
	atomic_bool aborted;
};

struct call {
	struct communicator *communicator;
	enum kind kind;
	int rank, size, peer;
	size_t bytes;
	const void *in; /* of a broadcast, on its root */
	void *out;      /* of a broadcast */
	int number; /* among the rank's calls of this kind and peer */
	struct call *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct communicator communicators[MAX_COMMUNICATORS];
static atomic_int communicator_count;
static struct call *noted;

static void die(const char *why)
{
	fprintf(stderr, "the stand-in for CUDA %s\n", why);
	abort();
}

static uint64_t hash(const void *data, size_t size)
{
	uint64_t sum = 14695981039346656037u; /* FNV-1a */
	for (size_t i = 0; i < size; i++)
		sum = (sum ^ ((const unsigned char *)data)[i]) * 1099511628211u;
	return sum;
}

static void remember(ncclComm_t handle, uint64_t id)
{
	char path[4096];
	snprintf(path, sizeof path, "%s/communicator.%016lx", getenv("FAKE_NVML_DIR"), id);
	int file = open(path, O_RDWR | O_CREAT, 0600);
	if (file < 0 || ftruncate(file, sizeof(counts)))
		die("cannot write to FAKE_NVML_DIR");
	counts *started = mmap(NULL, sizeof(counts), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	close(file);

	int index = communicator_count++;
	if (index >= MAX_COMMUNICATORS)
		die("has too many communicators");
	communicators[index] = (struct communicator){.handle = handle, .id = id, .started = started};
}

/* The newest comes first, since a freed handle can come again. */
static struct communicator *find(ncclComm_t handle)
{
	for (int i = communicator_count - 1; i >= 0; i--)
		if (communicators[i].handle == handle)
			return &communicators[i];
	die("has not seen this communicator being made");
	return NULL;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int size, ncclUniqueId id, int rank)
{
	return ncclCommInitRankConfig(comm, size, id, rank, NULL);
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int size, ncclUniqueId id, int rank, ncclConfig_t *config)
{
	ncclResult_t result = REAL(ncclCommInitRankConfig)(comm, size, id, rank, config);
	remember(*comm, hash(&id, sizeof id));
	return result;
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *part, ncclConfig_t *config)
{
	struct communicator *whole = find(comm);
	uint64_t origin[] = {whole->id, whole->splits++, color};
	ncclResult_t result = REAL(ncclCommSplit)(comm, color, key, part, config);
	remember(*part, hash(origin, sizeof origin));
	return result;
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
	if (comm)
		find(comm)->aborted = true;
	return REAL(ncclCommAbort)(comm);
}

static size_t size_of(ncclDataType_t type)
{
	switch (type) {
	case ncclInt64: case ncclUint64: case ncclFloat64: return 8;
	case ncclInt32: case ncclUint32: case ncclFloat32: return 4;
	case ncclFloat16: case ncclBfloat16: return 2;
	default: return 1;
	}
}

static struct call *note(ncclComm_t comm, enum kind kind, int peer, size_t count, ncclDataType_t type)
{
	struct call *call = malloc(sizeof *call);
	*call = (struct call){.communicator = find(comm), .kind = kind, .peer = peer, .bytes = count * size_of(type)};
	REAL(ncclCommUserRank)(comm, &call->rank);
	REAL(ncclCommCount)(comm, &call->size);
	if (call->size > MAX_RANKS)
		die("has too many ranks");
	if (call->size == 1 || count == 0)
		return call; /* NCCL will launch nothing */
	pthread_mutex_lock(&lock);
	call->next = noted;
	noted = call;
	pthread_mutex_unlock(&lock);
	return call;
}

/* The new backend of PyTorch gathers by a group of broadcasts, one from each rank. See ncclAllGather. */
static void echo_broadcasts(const struct call *calls)
{
	for (const struct call *from = calls; from; from = from->next)
		for (const struct call *to = calls; from->in && to; to = to->next)
			if (to->out && to->bytes == from->bytes && (to == from || !to->in))
				memmove(to->out, from->in, to->bytes);
}

struct call *take_calls(void)
{
	pthread_mutex_lock(&lock);
	struct call *calls = noted;
	noted = NULL;
	pthread_mutex_unlock(&lock);
	echo_broadcasts(calls);
	return calls;
}

void start_calls(struct call *calls)
{
	for (struct call *call = calls; call; call = call->next)
		call->number = ++(*call->communicator->started)[call->rank][call->kind][call->peer];
}

static bool finished(const struct call *call)
{
	counts *started = call->communicator->started;
	if (call->communicator->aborted)
		return true;
	if (call->kind == SEND)
		return call->bytes <= BUFFERED_BYTES || (*started)[call->peer][RECEIVE][call->rank] >= call->number;
	if (call->kind == RECEIVE)
		return (*started)[call->peer][SEND][call->rank] >= call->number;
	for (int rank = 0; rank < call->size; rank++)
		if ((*started)[rank][call->kind][0] < call->number)
			return false;
	return true;
}

bool calls_finished(const struct call *calls) { return !calls || (finished(calls) && calls_finished(calls->next)); }

/* Over a network, collectives need the proxy too. But their ranks spin anyway, as they wait for the result. */
bool calls_need_proxy(const struct call *calls) { return calls && (calls->kind == SEND || calls->kind == RECEIVE); }

/* A rank gets its own data for the others'. That passes DDP's check for equal models. */
ncclResult_t ncclAllGather(const void *in, void *out, size_t count, ncclDataType_t type,
	ncclComm_t comm, cudaStream_t stream)
{
	struct call *call = note(comm, ALL_GATHER, 0, count, type);
	for (int rank = 0; rank < call->size; rank++)
		memmove((char *)out + rank * call->bytes, in, call->bytes);
	return REAL(ncclAllGather)(in, out, count, type, comm, stream);
}

ncclResult_t ncclAllReduce(const void *in, void *out, size_t count, ncclDataType_t type, ncclRedOp_t op,
	ncclComm_t comm, cudaStream_t stream)
{
	note(comm, ALL_REDUCE, 0, count, type);
	return REAL(ncclAllReduce)(in, out, count, type, op, comm, stream);
}

ncclResult_t ncclAlltoAll(const void *in, void *out, size_t count, ncclDataType_t type, ncclComm_t comm, cudaStream_t stream)
{
	note(comm, ALL_TO_ALL, 0, count, type);
	return REAL(ncclAlltoAll)(in, out, count, type, comm, stream);
}

ncclResult_t ncclBroadcast(const void *in, void *out, size_t count, ncclDataType_t type, int root,
	ncclComm_t comm, cudaStream_t stream)
{
	struct call *call = note(comm, BROADCAST, 0, count, type);
	call->in = call->rank == root ? in : NULL;
	call->out = out;
	return REAL(ncclBroadcast)(in, out, count, type, root, comm, stream);
}

ncclResult_t ncclBcast(void *data, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream)
{
	return ncclBroadcast(data, data, count, type, root, comm, stream);
}

ncclResult_t ncclReduce(const void *in, void *out, size_t count, ncclDataType_t type, ncclRedOp_t op, int root,
	ncclComm_t comm, cudaStream_t stream)
{
	note(comm, REDUCE, 0, count, type);
	return REAL(ncclReduce)(in, out, count, type, op, root, comm, stream);
}

ncclResult_t ncclReduceScatter(const void *in, void *out, size_t count, ncclDataType_t type, ncclRedOp_t op,
	ncclComm_t comm, cudaStream_t stream)
{
	note(comm, REDUCE_SCATTER, 0, count, type);
	return REAL(ncclReduceScatter)(in, out, count, type, op, comm, stream);
}

ncclResult_t ncclSend(const void *data, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream)
{
	note(comm, SEND, peer, count, type);
	return REAL(ncclSend)(data, count, type, peer, comm, stream);
}

ncclResult_t ncclRecv(void *data, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream)
{
	note(comm, RECEIVE, peer, count, type);
	return REAL(ncclRecv)(data, count, type, peer, comm, stream);
}
