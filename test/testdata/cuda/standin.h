/* What the stand-in's files share. The script "run" describes the whole. */
#include <cuda_runtime_api.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define GPU_MEMORY (80ul << 30)

/* One collective, send or receive. */
struct call;

/* A kernel, or a stream's wait for an event. Work is never freed, since events and streams point to it. */
struct work {
	struct work *after, *also_after; /* it starts once these are done */
	struct call *calls;              /* what a kernel of NCCL's does */
	double seconds;                  /* how long it takes at least */
	bool has_traffic;                /* it reads memory, as a kernel that waits does not */

	/* The rest is the queue's. */
	int gpu;
	bool started;
	double start;
	atomic_bool done;
	struct work *next;
};

/* device.c */
int current_gpu(void); /* as NVML counts them */
cudaError_t fail(cudaError_t error);

/* stream.c */
cudaError_t append(cudaStream_t stream, struct work work);

/* queue.c */
struct work *enqueue(struct work work);
bool is_done(const struct work *work);
void await_work(const struct work *work);
void await_all_work(void);

/* collective.c */
struct call *take_calls(void);
void start_calls(struct call *calls);
bool calls_finished(const struct call *calls);
bool calls_need_proxy(const struct call *calls);

/* redirect.c */
void *nccl_function(const char *name);
