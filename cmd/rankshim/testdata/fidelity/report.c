/* Prints its pid, and then the state that it was started with. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	printf("%d\n", getpid());
	for (int fd = 0; fd < 333; fd++)
		if (fcntl(fd, F_GETFD) >= 0)
			printf("fd %d flags %o\n", fd, fcntl(fd, F_GETFL));
	struct rlimit files;
	getrlimit(RLIMIT_NOFILE, &files);
	int death;
	prctl(PR_GET_PDEATHSIG, &death);
	printf("argv %d %s files %d death %d children %d\n", argc, argv[0], (int)files.rlim_cur, death, waitpid(-1, NULL, WNOHANG));
	printf("timer slack %d\n", prctl(PR_GET_TIMERSLACK));

	char line[4096];
	FILE *status = fopen("/proc/self/status", "r");
	while (fgets(line, sizeof line, status))
		if (!strncmp(line, "SigBlk", 6) || !strncmp(line, "SigIgn", 6) || !strncmp(line, "Cpus_allowed:", 13) || !strncmp(line, "Umask", 5))
			fputs(line, stdout);
	return 0;
}
