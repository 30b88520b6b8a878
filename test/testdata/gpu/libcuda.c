/* An imitation of CUDA, of NCCL and of PyTorch's watchdog, as /proc sees them. It follows
 * their sources, and has not been compared with a GPU. sitecustomize.py puts it under PyTorch.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

/* One for each rank, in memory that the job shares. */
typedef struct { volatile int pid, launched, gpu_hangs, exiting, dump; } peer;

static peer *peers, *self;
static int size;
static volatile int receiving, timeout_ms;

static int unfinished(void)
{
	for (int i = 0; i < size; i++)
		if (peers[i].launched < self->launched || (peers[i].gpu_hangs && peers[i].gpu_hangs <= self->launched))
			return 1;
	return 0;
}

/* It stays in state R, as CUDA's wait does, but is niced to spare the machine. */
int gpu_wait(void)
{
	if (unfinished())
		setpriority(PRIO_PROCESS, gettid(), 19);
	while (unfinished())
		sched_yield();
	setpriority(PRIO_PROCESS, gettid(), 0);
	return 1;
}

void post_receive(void) { receiving = 1; }
void set_timeout(int ms) { timeout_ms = ms; }

/* The real one takes a whole core while an operation is unfinished. This takes a tenth. */
static void *proxy(void *unused)
{
	setpriority(PRIO_PROCESS, gettid(), -10);
	for (;; usleep(18000))
		for (clock_t end = clock() + CLOCKS_PER_SEC / 500; (receiving || unfinished()) && clock() < end;)
			sched_yield();
	return unused;
}

static void die(const char *why)
{
	fprintf(stderr, "terminate called after throwing an instance of 'c10::DistBackendError'\n  what():  %s\n", why);
	for (int i = 0; i < 14; i++)
		fprintf(stderr, "frame #%d: <unknown function> + 0x%x (in libtorch_cuda.so)\n", i, i);
	abort();
}

static void time_out(void)
{
	if (getenv("IMITATE")) {
		fputs("Aborting process due to timeout - timeout watchdog detected operation timeout\n", stderr);
		abort();
	}
	for (int i = 0; i < size; i++)
		peers[i].dump = 1;
	usleep(4000 * atoi(getenv("TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC")));
	die("Watchdog caught collective operation timeout: WorkNCCL(SeqNum=3, OpType=ALLREDUCE)");
}

static void *watchdog(void *unused)
{
	for (int waited = 0;; usleep(100000)) {
		waited = unfinished() ? waited + 100 : 0;
		for (int i = 0; i < size; i++)
			if (waited && !self->exiting && peers[i].exiting)
				die("NCCL error: remote process exited or there was a network error");
		if (timeout_ms && waited > timeout_ms)
			time_out();
	}
	return unused;
}

/* It writes the flight record, and the GPU's load for the double of NVML. */
static void *monitor(void *load_file)
{
	for (int dumped = 0, busy = -1;; usleep(100000)) {
		if (self->dump && !dumped++) {
			FILE *record = tmpfile();
			fwrite(memset(malloc(500000), 1, 500000), 1, 500000, record);
			fclose(record);
		}
		/* Ranks may share the file. So a busy one repeats itself, and nobody truncates it. */
		int was = busy;
		if ((busy = unfinished()) || was) {
			int load = open(load_file, O_WRONLY | O_CREAT, 0644);
			dprintf(load, "%3d 0", busy ? 100 : 0);
			close(load);
		}
	}
	return NULL;
}

void attach(peer *all, int rank, int world_size, const char *load_file)
{
	pthread_t thread;
	peers = all, self = all + rank, size = world_size;
	pthread_create(&thread, NULL, proxy, NULL);
	pthread_create(&thread, NULL, watchdog, NULL);
	pthread_create(&thread, NULL, monitor, strdup(load_file));
}
