// SPDX-License-Identifier: Apache-2.0
/* Publishes as OpenTelemetry's process and thread contexts say, and as Polar Signals' ABI does. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../spin.h"

#define PAGE 4096

struct record {
	uint8_t trace[16], span[8], valid, flags;
	uint16_t size;
	char attributes[32];
};

struct text {
	size_t size;
	const char *bytes;
};

__thread const struct record *volatile otel_thread_ctx_v1;
__thread const void *volatile custom_labels_current_set;
const uint32_t custom_labels_abi_version = 1;

SPINNER(order)
SPINNER(search)
SPINNER(idle)

/* The test has encoded the payload. */
__attribute__((constructor)) static void publish(void)
{
	static char payload[PAGE];
	FILE *in = fopen("context.pb", "r");
	int fd = memfd_create("OTEL_CTX", 0);
	const struct {
		char signature[8];
		uint32_t version, size;
		uint64_t published_at;
		const char *payload;
	} header = { "OTEL_CTX", 2, in ? fread(payload, 1, PAGE, in) : 0, 1, payload };

	if (!in || fclose(in) || ftruncate(fd, PAGE))
		abort();
	memcpy(mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0), &header,
	       sizeof(header));
}

/* An unknown key comes first, then a value that the next overrides, and last a truncated entry. */
static void handle(const char *controller, uint8_t id, void (*work)(double), double ms)
{
	struct record record = { .trace = { 0xab, [15] = id },
				 .span = { 0xcd, [7] = id },
				 .valid = 1 };

	record.size = snprintf(record.attributes, sizeof(record.attributes),
			       "\7\1x\1\1y\1%c%s\1\7z", (int)strlen(controller), controller);
	NO_TAIL_CALL();
	otel_thread_ctx_v1 = &record;
	work(ms);
	otel_thread_ctx_v1 = NULL;
}

void serve(double ms)
{
	static const struct text labels[] = {
		{ 0, NULL }, { 1, "x" }, { 6, "tenant" }, { 4, "acme" }
	};
	static const struct {
		const struct text *storage;
		size_t count, capacity;
	} set = { labels, 2, 2 };

	idle(ms / 2);
	custom_labels_current_set = &set;
	for (int i = 0; i < 10; i++) {
		handle("order", 1, order, 0.07 * ms);
		handle("search", 2, search, 0.03 * ms);
	}
}
