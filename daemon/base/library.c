// SPDX-License-Identifier: Apache-2.0
#include "base/library.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"

void *library_find(struct library *library, const char *name)
{
	void *handle = __atomic_load_n(&library->handle, __ATOMIC_ACQUIRE), *function;

	if (!handle) {
		handle = dlopen(library->soname, RTLD_LAZY | RTLD_GLOBAL);
		__atomic_store_n(&library->handle, handle, __ATOMIC_RELEASE);
	}
	/* RTLD_NEXT honours LD_PRELOAD, and skips a function of ours that has the same name. */
	function = handle ? dlsym(RTLD_NEXT, name) : NULL;
	if (!function) {
		log_error("cannot load %s: %s (install it)", library->soname, dlerror() ?: name);
		_exit(EXIT_FAILURE);
	}
	return function;
}
