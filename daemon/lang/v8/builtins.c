// SPDX-License-Identifier: Apache-2.0
/*
 * V8 wants its builtins near each isolate's code. Where it cannot map their file again, as when
 * they are on huge pages, it copies them to anonymous memory. A copy is known by its bytes.
 */
#include "lang/v8/v8.h"

#define PROBE_SPACING 4096
#define PROBE_SIZE 128
#define BUILTIN_ALIGNMENT 32

/* Some bytes of the original. Its address is 0 if they occur twice. */
struct probe {
	uint8_t bytes[PROBE_SIZE];
	uint64_t address;
};

static struct address_range original_of(const struct jit *jit)
{
	const struct v8_offsets *at = v8_at(jit);

	return (struct address_range){ jit->code_map.base + at->builtins.start,
				       jit->code_map.base + at->builtins.end };
}

static void take_probes(struct jit *jit)
{
	struct table *probes = &jit->tables[V8_PROBES];
	struct address_range original = original_of(jit);

	for (uint64_t address = roundup(original.start, PROBE_SPACING);
	     address < original.end && !jit_is_spent(jit); address += PROBE_SPACING) {
		struct probe *probe = jit_alloc(jit, sizeof(*probe));

		if (!remote_read(&jit->remote, probe->bytes, address, PROBE_SIZE))
			continue;
		probe->address = table_get(probes, probe->bytes, PROBE_SIZE) ? 0 : address;
		table_put(probes, probe->bytes, PROBE_SIZE, probe);
	}
}

/* Whether the code around @pc is that of the original, which lies @distance below it. */
static bool is_copy(struct jit *jit, uint64_t pc, uint64_t distance)
{
	uint64_t start = pc - pc % BUILTIN_ALIGNMENT - BUILTIN_ALIGNMENT;
	uint8_t ours[2 * BUILTIN_ALIGNMENT], theirs[sizeof(ours)];

	return distance && address_range_has(original_of(jit), pc - distance) &&
	       remote_read(&jit->remote, ours, start, sizeof(ours)) &&
	       remote_read(&jit->remote, theirs, start - distance, sizeof(theirs)) &&
	       !memcmp(ours, theirs, sizeof(ours));
}

uint64_t v8_original(struct jit *jit, uint64_t pc)
{
	const struct v8 *v8 = jit->state;

	for (size_t i = 0; i < V8_COPIES_MAX; i++) {
		if (is_copy(jit, pc, v8->copies[i]))
			return pc - v8->copies[i];
	}
	return pc;
}

void v8_seek_copy(struct jit *jit, uint64_t pc)
{
	uint64_t start = pc - pc % BUILTIN_ALIGNMENT - PROBE_SPACING;
	struct v8 *v8 = jit->state;

	if (!jit->tables[V8_PROBES].count)
		take_probes(jit);
	for (size_t offset = 0; offset < 2 * (size_t)PROBE_SPACING; offset += BUILTIN_ALIGNMENT) {
		uint8_t bytes[PROBE_SIZE];
		const struct probe *probe =
			remote_read(&jit->remote, bytes, start + offset, sizeof(bytes))
				? table_get(&jit->tables[V8_PROBES], bytes, sizeof(bytes))
				: NULL;

		if (probe && probe->address && is_copy(jit, pc, start + offset - probe->address)) {
			v8->copies[v8->copy_count++ % V8_COPIES_MAX] =
				start + offset - probe->address;
			return;
		}
	}
}
