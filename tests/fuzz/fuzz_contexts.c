// SPDX-License-Identifier: Apache-2.0
/* An OpenTelemetry process context that we publish ourselves: the names in it fit their limit. */
#include <sched.h>

#include "fuzz.h"
#include "lang/labels/process_context.h"

struct published {
	char signature[8];
	uint32_t version, size;
	uint64_t at;
	const void *payload;
};

static void publish(const uint8_t *data, size_t size)
{
	static struct published *header;
	const struct published now = { "OTEL_CTX", 2, (uint32_t)size, 1, data };

	if (!header) {
		int fd = memfd_create("OTEL_CTX", MFD_CLOEXEC);
		bool sized = !ftruncate(fd, sizeof(*header));

		header = mmap(NULL, sizeof(*header), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		assert(sized && header != MAP_FAILED);
	}
	*header = now;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct contexts contexts;
	struct workers workers;
	struct context *context;

	publish(data, size);
	workers_init(&workers);
	contexts_init(&contexts, &workers);
	contexts_get(&contexts, 1, getpid(), 0);
	context = contexts_get(&contexts, 1, getpid(), NS_PER_SEC);
	do {
		contexts_run(&contexts);
		sched_yield();
	} while (contexts.reads.len);
	for (unsigned int number = 0; number <= UINT8_MAX; number++)
		assert(strlen(context_name(context, number) ?: "") <= REQUEST_NAME_MAX);
	contexts_free(&contexts);
	workers_free(&workers);
	return 0;
}
