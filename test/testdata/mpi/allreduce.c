/* An MPI trainer: it adds up the ranks, and checks that rankshim's agree with MPI's. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
	int rank, size, sum;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	printf("sum=%d\n", sum);
	MPI_Finalize();
	return rank != atoi(getenv("RANK")) || size != atoi(getenv("WORLD_SIZE"));
}
