// SPDX-License-Identifier: Apache-2.0
/*
 * loader MS HOW LIBRARY...: loads each library in turn, prints where, works in it, and unloads it.
 * HOW is "plain", "deleted" (unlinked once loaded) or "memfd" (loaded from a copy in memory).
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "spin.h"

static void *load(const char *how, const char *path)
{
	char in_memory[32];
	void *library;

	if (!strcmp(how, "memfd")) {
		int fd = memfd_create("plugin", 0);

		sendfile(fd, open(path, O_RDONLY), NULL, 1 << 30);
		snprintf(in_memory, sizeof(in_memory), "/proc/self/fd/%d", fd);
		path = in_memory;
	}
	library = dlopen(path, RTLD_NOW);
	if (!strcmp(how, "deleted"))
		unlink(path);
	return library;
}

int main(int argc, char **argv)
{
	for (int i = 3; i < argc; i++) {
		void *library = load(argv[2], argv[i]);
		void (*outer)(double) = library ? (void (*)(double))dlsym(library, "outer") : NULL;

		if (!outer)
			return EXIT_FAILURE;
		printf("%p\n", (void *)outer);
		outer(number(argv[1]));
		dlclose(library);
	}
	return EXIT_SUCCESS;
}
