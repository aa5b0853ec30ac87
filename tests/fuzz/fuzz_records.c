// SPDX-License-Identifier: Apache-2.0
/* The module's records, perf's samples and its side-band: no event points outside its ring. */
#include "fuzz.h"

/* NOLINTBEGIN(bugprone-suspicious-include): the decoders are private to their files */
#include "source/module.c"
#include "source/perf.c"
#include "source/sideband.c"
/* NOLINTEND(bugprone-suspicious-include) */

#define SIZE 4096

static void check(const struct event *event, const void *ring)
{
	const struct sample *sample = &event->sample;

	if (event->type == EVENT_SAMPLE) {
		assert(sample->type < TYPE_COUNT && memchr(sample->comm, 0, COMM_SIZE));
		assert(lies_within(sample->stack, sample->stack_size, ring, SIZE));
		assert(lies_within(sample->far_stack,
				   sample->far_count * sizeof(*sample->far_stack), ring, SIZE));
		assert(lies_within(sample->items, sample->items_size, ring, SIZE));
		assert(lies_within(sample->chain, sample->chain_depth * WORD_SIZE, ring, SIZE));
		assert(lies_within(sample->kernel_frames, sample->kernel_depth * WORD_SIZE, ring,
				   SIZE));
	} else if (event->type == EVENT_MMAP) {
		assert(lies_within(event->mapped.path, strlen(event->mapped.path) + 1, ring, SIZE));
	} else if (event->type == EVENT_COMM || event->type == EVENT_EXEC) {
		assert(lies_within(event->comm, strlen(event->comm) + 1, ring, SIZE));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint8_t *ring = xzalloc(SIZE);
	const struct event_list events = { { &exceptions_event }, 1 };
	struct stream stream = { .data = ring, .size = SIZE, .context = &events };
	const struct perf_event_header *header = (const void *)ring;
	struct reader input = reader_of(data, size);
	struct perf_set set = { 0 };
	struct event event = { 0 };

	fuzz_take(&input, ring, SIZE);
	for (size_t taken = 1; taken && stream.tail < SIZE; stream.tail += taken) {
		stream.event.type = EVENT_NONE;
		taken = decode(&stream);
		if (taken)
			check(&stream.event, ring);
	}
	input = reader_of(header + 1, MIN(header->size, SIZE - sizeof(*header)));
	if (decode_sample_event(&set, header, input, &event))
		check(&event, ring);
	set.attr.sample_type = PERF_SAMPLE_RAW;
	set.field = (struct pyroprof_operand){ PYROPROF_OPERAND_FIELD, 0, sizeof(int), true, 8 };
	if (decode_sample_event(&set, header, input, &event))
		check(&event, ring);
	event.type = EVENT_NONE;
	if (decode_sideband(&set, header, input, &event))
		check(&event, ring);
	free(ring);
	return 0;
}
