/* A worker that reports each signal it gets.
 * It exits with status 0 when the file "done" appears. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(void)
{
	int signals[] = {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};
	sigset_t set;
	sigemptyset(&set);
	for (int i = 0; i < 6; i++)
		sigaddset(&set, signals[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
	setvbuf(stdout, NULL, _IOLBF, 0);
	printf("up %s\n", getenv("RANK"));
	while (access("done", F_OK) != 0) {
		int sig = sigtimedwait(&set, NULL, &(struct timespec){0, 20000000});
		if (sig > 0)
			printf("rank %s got %d\n", getenv("RANK"), sig);
	}
	return 0;
}
