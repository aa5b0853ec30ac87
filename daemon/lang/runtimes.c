// SPDX-License-Identifier: Apache-2.0
#include "lang/runtime.h"

#define ROW(name) &name##_runtime,
static const struct runtime *const runtimes[] = { NULL, RUNTIMES(ROW) };

const struct runtime *runtime_of(uint32_t language)
{
	const struct runtime *runtime = language < ARRAY_SIZE(runtimes) ? runtimes[language] : NULL;

	return runtime && runtime->file ? runtime : NULL;
}

const struct runtime *runtime_of_mapping(const char *file)
{
	for (size_t i = 1; i < ARRAY_SIZE(runtimes); i++) {
		if (runtimes[i]->file && !strcmp(runtimes[i]->file, file))
			return runtimes[i];
	}
	return NULL;
}

bool runtime_is_hinted(const char *path)
{
	const char *name = basename(path);

	name += starts_with(name, "lib") ? strlen("lib") : 0;
	for (size_t i = 1; i < ARRAY_SIZE(runtimes); i++) {
		for (const char *const *hint = runtimes[i]->hints; hint && *hint; hint++) {
			if (starts_with(name, *hint))
				return true;
		}
	}
	return false;
}
