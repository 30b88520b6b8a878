/* Ranks connect to rank 0. Then rank argv[1] is killed, and the others exit with
 * status 1, in silence, as soon as they lose a connection. */
#include <netdb.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	int rank = atoi(getenv("RANK")), size = atoi(getenv("WORLD_SIZE")), count = 0;
	struct addrinfo *master, hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
	struct pollfd peers[64];
	char go = 0;
	if (argc != 2 || size > 64 || getaddrinfo(getenv("MASTER_ADDR"), getenv("MASTER_PORT"), &hints, &master) != 0)
		return 2;
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	if (rank == 0) {
		if (bind(fd, master->ai_addr, master->ai_addrlen) != 0 || listen(fd, 64) != 0)
			return 3;
		while (count < size - 1)
			peers[count++] = (struct pollfd){accept(fd, NULL, NULL), POLLIN, 0};
		for (int i = 0; i < count; i++)
			if (write(peers[i].fd, &go, 1) != 1)
				return 1;
	} else {
		while (connect(fd, master->ai_addr, master->ai_addrlen) != 0)
			usleep(1000);
		if (read(fd, &go, 1) != 1)
			return 1;
		peers[count++] = (struct pollfd){fd, POLLIN, 0};
	}
	if (rank == atoi(argv[1]))
		raise(SIGKILL);
	poll(peers, count, -1);
	return 1;
}
