// Has the symbols of a Python that conda-forge does not offer, chosen with -D.
#include <stdio.h>
#include <unistd.h>

char _PyRuntime[4096];
#ifdef VERSION
const unsigned long Py_Version = VERSION;
#endif
#ifdef DEBUG
void _Py_NegativeRefcount(void) {}
#endif

int main(void) {
	puts("[]");
	fflush(stdout);
	return pause();
}
