// SPDX-License-Identifier: Apache-2.0
/*
 * V8 keeps its builtins near each isolate's code. If it cannot map their file again, as when they
 * are on huge pages, it copies them to anonymous memory. This finds such a copy by its bytes.
 */
#include "lang/v8/v8.h"

#define FINGERPRINT_SPACING 4096
#define FINGERPRINT_SIZE 128
#define BUILTIN_ALIGNMENT 32

/* Some bytes of the original builtins. The address is 0 if they occur twice. */
struct fingerprint {
	uint8_t bytes[FINGERPRINT_SIZE];
	uint64_t address;
};

static struct address_range original_of(const struct jit *jit)
{
	const struct v8_offsets *at = v8_at(jit);

	return (struct address_range){ jit->code_map.base + at->builtins.start,
				       jit->code_map.base + at->builtins.end };
}

static void take_fingerprints(struct jit *jit)
{
	struct table *fingerprints = &jit->tables[V8_FINGERPRINTS];
	struct address_range original = original_of(jit);

	for (uint64_t address = roundup(original.start, FINGERPRINT_SPACING);
	     address < original.end && !jit_is_over_budget(jit); address += FINGERPRINT_SPACING) {
		struct fingerprint *fingerprint = jit_alloc(jit, sizeof(*fingerprint));

		if (!remote_read(&jit->remote, fingerprint->bytes, address, FINGERPRINT_SIZE))
			continue;
		fingerprint->address =
			table_get(fingerprints, fingerprint->bytes, FINGERPRINT_SIZE) ? 0 : address;
		table_put(fingerprints, fingerprint->bytes, FINGERPRINT_SIZE, fingerprint);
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

	for (size_t i = 0; i < MIN(v8->copy_count, V8_COPIES_MAX); i++) {
		if (is_copy(jit, pc, v8->copies[i]))
			return pc - v8->copies[i];
	}
	return pc;
}

void v8_seek_copy(struct jit *jit, uint64_t pc)
{
	uint64_t start = pc - pc % BUILTIN_ALIGNMENT - FINGERPRINT_SPACING;
	struct v8 *v8 = jit->state;

	if (!jit_may_learn(jit))
		return;
	if (!jit->tables[V8_FINGERPRINTS].count)
		take_fingerprints(jit);
	for (size_t offset = 0; offset < 2 * (size_t)FINGERPRINT_SPACING;
	     offset += BUILTIN_ALIGNMENT) {
		uint8_t bytes[FINGERPRINT_SIZE];
		const struct fingerprint *fingerprint =
			remote_read(&jit->remote, bytes, start + offset, sizeof(bytes))
				? table_get(&jit->tables[V8_FINGERPRINTS], bytes, sizeof(bytes))
				: NULL;

		if (fingerprint && fingerprint->address &&
		    is_copy(jit, pc, start + offset - fingerprint->address)) {
			v8->copies[v8->copy_count++ % V8_COPIES_MAX] =
				start + offset - fingerprint->address;
			return;
		}
	}
}
