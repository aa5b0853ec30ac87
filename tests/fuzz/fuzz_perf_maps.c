// SPDX-License-Identifier: Apache-2.0
/* A perf map or a jitdump: a name that is found is of code that starts at or below the address. */
#include <fcntl.h>

#include "fuzz.h"
#include "lang/perfmap/perf_maps.h"

static void read_as(const char *path, bool is_dump, uint64_t step)
{
	struct jit *jit = xzalloc(sizeof(*jit));
	struct perf_maps *maps;

	*jit = (struct jit){ .pid = getpid(), .deadline = UINT64_MAX };
	jit->code_map.dump = is_dump ? xasprintf("%s", path) : NULL;
	maps = perf_maps_open(jit, NULL);
	assert(maps);
	for (uint64_t i = 0, time = now_ns(); i < 16; i++) {
		struct code_found found = perf_maps_find(
			jit, maps, &(struct unwind_request){ .time = time }, i * step);

		assert(!found.frame.method ||
		       (found.start <= i * step && strlen(found.frame.method->text) < TEXT_MAX));
	}
	jit_free(jit);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *path = xasprintf("/tmp/perf-%d.map", getpid());
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
	struct reader input = reader_of(data, size);
	uint64_t step = reader_u64(&input);
	bool written = write(fd, input.at, input.left) == (ssize_t)input.left;

	assert(written);
	read_as(path, false, step);
	read_as(path, true, step);
	close(fd);
	unlink(path);
	free(path);
	return 0;
}
