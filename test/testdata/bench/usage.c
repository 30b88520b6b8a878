/* Prints the peak KiB and the bytes moved of the program that exec'd it. */
#include <stdio.h>
#include <sys/resource.h>

int main(void)
{
	struct rusage usage;
	long in, out;
	FILE *io = fopen("/proc/self/io", "r");
	if (getrusage(RUSAGE_SELF, &usage) != 0 || !io || fscanf(io, "rchar: %ld wchar: %ld", &in, &out) != 2)
		return 1;
	printf("%ld %ld\n", usage.ru_maxrss, in + out);
	return 0;
}
