/* The GPU: a thread that starts work when its turn has come, and marks it done. It sleeps while there is none. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "standin.h"

enum {
	CAPACITY = 1024, /* about as many launches as CUDA lets a host run ahead */
	POLL_MICROSECONDS = 10000,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t not_empty = PTHREAD_COND_INITIALIZER;
static struct work *queue;
static atomic_int length;

static double seconds(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

bool is_done(const struct work *work) { return !work || work->done; }

static bool has_traffic(void)
{
	for (struct work *work = queue; work; work = work->next)
		if (work->started && work->has_traffic)
			return true;
	return false;
}

static void lock_byte(int file, int byte, bool locked)
{
	fcntl(file, F_OFD_SETLK, &(struct flock){.l_type = locked ? F_RDLCK : F_UNLCK, .l_start = byte, .l_len = 1});
}

/* The double of NVML reads a GPU's load from locks on its file. Unlike a number in the file, a lock ends
 * with a killed process, and several processes can hold it.
 */
static void show_load(void)
{
	static int busy_file = -1;
	if (queue && busy_file < 0) {
		char path[4096];
		snprintf(path, sizeof path, "%s/busy.%d", getenv("FAKE_NVML_DIR"), queue->gpu);
		busy_file = open(path, O_RDONLY | O_CLOEXEC);
	}
	lock_byte(busy_file, 0, queue != NULL);
	lock_byte(busy_file, 1, has_traffic());
}

static void advance(struct work *work)
{
	if (!is_done(work->after) || !is_done(work->also_after))
		return;
	if (!work->started) {
		work->started = true;
		work->start = seconds(CLOCK_MONOTONIC);
		start_calls(work->calls);
	}
	work->done = seconds(CLOCK_MONOTONIC) - work->start >= work->seconds && calls_finished(work->calls);
}

/* One pass is enough, since work waits only for earlier work. */
static void advance_all(void)
{
	for (struct work **link = &queue; *link;) {
		struct work *work = *link;
		advance(work);
		if (work->done) {
			*link = work->next;
			length--;
		} else {
			link = &work->next;
		}
	}
	show_load();
}

static bool proxy_would_spin(void)
{
	for (struct work *work = queue; work; work = work->next)
		if (calls_need_proxy(work->calls))
			return true;
	return false;
}

/* NCCL's proxy thread would take a whole core. A sixth is enough to be taken for work. */
static void spin_as_proxy(void)
{
	double end = seconds(CLOCK_THREAD_CPUTIME_ID) + POLL_MICROSECONDS / 5e6;
	while (seconds(CLOCK_THREAD_CPUTIME_ID) < end)
		continue;
}

static void *run_gpu(void *unused)
{
	setpriority(PRIO_PROCESS, gettid(), -10); /* a GPU is not slowed by a crowded host */
	for (;;) {
		pthread_mutex_lock(&lock);
		while (!queue)
			pthread_cond_wait(&not_empty, &lock);
		advance_all();
		bool spins = proxy_would_spin();
		pthread_mutex_unlock(&lock);
		if (spins)
			spin_as_proxy();
		usleep(POLL_MICROSECONDS);
	}
	return unused;
}

static void start_gpu(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, run_gpu, NULL);
}

/* A thread that waits for a GPU stays in state R. After a while it is niced, to leave the cores to other jobs. */
static void spin_until(bool (*holds)(const struct work *), const struct work *work)
{
	if (holds(work))
		return;
	int niceness = getpriority(PRIO_PROCESS, gettid());
	double patience = seconds(CLOCK_THREAD_CPUTIME_ID) + 0.02;
	while (!holds(work) && seconds(CLOCK_THREAD_CPUTIME_ID) < patience)
		sched_yield();
	setpriority(PRIO_PROCESS, gettid(), 19);
	while (!holds(work))
		sched_yield();
	setpriority(PRIO_PROCESS, gettid(), niceness);
}

static bool is_empty(const struct work *unused) { return length == 0; }
static bool has_room(const struct work *unused) { return length < CAPACITY; }

void await_work(const struct work *work) { spin_until(is_done, work); }
void await_all_work(void) { spin_until(is_empty, NULL); }

struct work *enqueue(struct work wanted)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, start_gpu);
	spin_until(has_room, NULL);

	struct work *work = malloc(sizeof *work);
	*work = wanted;
	work->gpu = current_gpu();

	pthread_mutex_lock(&lock);
	struct work **end = &queue;
	while (*end)
		end = &(*end)->next;
	*end = work;
	length++;
	advance_all();
	pthread_cond_signal(&not_empty);
	pthread_mutex_unlock(&lock);
	return work;
}
