// SPDX-License-Identifier: Apache-2.0
/* Usage: main MS [LIBRARY]. Calls serve(), its own or the library's, once a line has come. */
#include <dlfcn.h>
#include <stdio.h>

#include "../spin.h"

__attribute__((weak)) void serve(double ms);

int main(int argc, char **argv)
{
	void (*chosen)(double) = argc > 2 ? dlsym(dlopen(argv[2], RTLD_NOW), "serve") : serve;

	puts("ready");
	fflush(stdout);
	getchar();
	chosen(number(argv[1]));
	return 0;
}
