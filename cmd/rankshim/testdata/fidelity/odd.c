/* Sets odd process state, prints its pid, and runs its arguments. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	int ignored[] = {SIGHUP, SIGINT, SIGTERM, SIGPIPE, SIGUSR1, SIGCHLD};
	for (int i = 0; i < 6; i++)
		signal(ignored[i], SIG_IGN);
	sigset_t blocked;
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGQUIT);
	sigaddset(&blocked, SIGALRM);
	sigprocmask(SIG_SETMASK, &blocked, NULL);

	struct rlimit files;
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = 333;
	setrlimit(RLIMIT_NOFILE, &files);

	cpu_set_t cpus;
	sched_getaffinity(0, sizeof cpus, &cpus);
	for (int cpu = 0; CPU_COUNT(&cpus) > 1; cpu++)
		CPU_CLR(cpu, &cpus);
	sched_setaffinity(0, sizeof cpus, &cpus);

	umask(0123);
	prctl(PR_SET_TIMERSLACK, 77000UL);
	dup2(open("/dev/zero", O_RDONLY), 42);
	prctl(PR_SET_PDEATHSIG, SIGUSR2);
	printf("%d\n", getpid());
	fflush(stdout);
	return argc < 2 || execvp(argv[1], argv + 1);
}
