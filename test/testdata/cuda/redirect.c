/* NCCL has its own copy of the CUDA runtime linked in, which no library can replace. So when the stand-in is
 * loaded, it overwrites the start of each of those functions, in memory, with a jump. This is for x86-64.
 */
#include <dlfcn.h>
#include <err.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "standin.h"

int succeed(void); /* from build.py, as is the table */

static const struct {
	const char *name;
	size_t offset;
} redirections[] = {
#include "redirections.inc"
};

static void *nccl, *stand_in;

void *nccl_function(const char *name) { return dlsym(nccl, name); }

static void *our_function(const char *name)
{
	void *function = dlsym(stand_in, name);
	return function ? function : succeed;
}

/* NCCL and PyTorch get the driver's functions from the runtime. */
cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version, unsigned long long flags,
	enum cudaDriverEntryPointQueryResult *status)
{
	*function = our_function(name);
	if (status)
		*status = cudaDriverEntryPointSuccess;
	return cudaSuccess;
}

static void write_jump(char *from, void *to)
{
	struct __attribute__((packed)) {
		unsigned char load_r11[2];
		void *address;
		unsigned char jump_to_r11[3];
	} jump = {{0x49, 0xbb}, to, {0x41, 0xff, 0xe3}};

	char *page = from - (uintptr_t)from % getpagesize();
	size_t length = from + sizeof jump - page;
	if (mprotect(page, length, PROT_READ | PROT_WRITE))
		err(1, "the stand-in for CUDA cannot write to NCCL's code");
	memcpy(from, &jump, sizeof jump);
	mprotect(page, length, PROT_READ | PROT_EXEC);
}

__attribute__((constructor)) static void redirect_nccl(void)
{
	stand_in = dlopen("libcuda.so.1", RTLD_LAZY);
	nccl = dlopen(NCCL_PATH, RTLD_LAZY);
	struct link_map *loaded;
	if (!stand_in || !nccl || dlinfo(nccl, RTLD_DI_LINKMAP, &loaded))
		errx(1, "the stand-in for CUDA: %s", dlerror());
	for (size_t i = 0; i < sizeof redirections / sizeof *redirections; i++)
		write_jump((char *)loaded->l_addr + redirections[i].offset, our_function(redirections[i].name));
}
