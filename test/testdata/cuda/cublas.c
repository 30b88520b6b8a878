/* cuBLAS. A product of two matrices takes as long as on an H100, and is the only work with memory traffic. */
#include <stdlib.h>

#include "standin.h"

#define OPERATIONS_PER_SECOND 50e12

struct handle {
	cudaStream_t stream;
};

int cublasCreate_v2(struct handle **handle)
{
	*handle = calloc(1, sizeof **handle);
	return 0;
}

int cublasSetStream_v2(struct handle *handle, cudaStream_t stream)
{
	handle->stream = stream;
	return 0;
}

/* The arguments after the sizes are left out. */
int cublasSgemm_v2(struct handle *handle, int transpose_a, int transpose_b, int m, int n, int k)
{
	return append(handle->stream, (struct work){.seconds = 2.0 * m * n * k / OPERATIONS_PER_SECOND, .has_traffic = true});
}

/* PyTorch gives up on a linear layer unless there is an algorithm for it. */
int cublasLtMatmulAlgoGetHeuristic(void *library, void *operation, void *a, void *b, void *c, void *d, void *preference,
	int wanted, void *algorithms, int *found)
{
	*found = 1;
	return 0;
}
