// SPDX-License-Identifier: Apache-2.0
/*
 * fuzz_walkers ROUNDS: samples itself through random walker programs, and prints the outcomes.
 */
#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "random_steps.h"
#include "source/control.h"
#include "spin.h"

#define RING_SIZE (4 * MIB)

struct counts {
	unsigned int added, refused, samples, cut, largest;
};

static void read_items(const uint8_t *items, size_t size, struct counts *counts)
{
	const struct pyroprof_item *item = NULL;
	size_t at = 0;

	for (; at < size; at += sizeof(*item) + roundup(item->size, 8))
		item = (const void *)(items + at);
	if (at != size)
		abort();
	counts->samples += size > 0;
	counts->cut += item && item->tag == PYROPROF_ITEM_CUT;
	counts->largest = MAX(counts->largest, size);
}

static void read_ring(struct pyroprof_ring_header *ring, struct counts *counts)
{
	uint64_t head = __atomic_load_n(&ring->head, __ATOMIC_ACQUIRE), tail = ring->tail;

	while (tail < head) {
		const uint8_t *record = (uint8_t *)ring + getpagesize() + tail % RING_SIZE;
		const struct pyroprof_sample *sample = (const void *)record;

		if (sample->record.type == PYROPROF_RECORD_CPU_SAMPLE)
			read_items(record + sample->items.offset, sample->items.size, counts);
		tail += sample->record.size;
	}
	__atomic_store_n(&ring->tail, tail, __ATOMIC_RELEASE);
}

static void *start(struct control *control)
{
	const struct control_setting settings[] = {
		{ PYROPROF_A_PERIOD_NS, 10 * NS_PER_MS },
		{ PYROPROF_A_RING_SIZE, RING_SIZE },
		{ PYROPROF_A_WATERMARK, KIB },
		{ PYROPROF_A_STACK_SIZE, KIB },
		{ PYROPROF_A_BLIND_STACK_SIZE, KIB },
		{ PYROPROF_A_WALKING, 1 },
	};

	if (control_send(control, PYROPROF_CMD_CONFIGURE, settings, ARRAY_SIZE(settings)) ||
	    control_send(control, PYROPROF_CMD_START, NULL, 0))
		return MAP_FAILED;
	return mmap(NULL, getpagesize() + RING_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED,
		    control->device, (off_t)sched_getcpu() * getpagesize());
}

int main(int argc, char **argv)
{
	struct pyroprof_step steps[PYROPROF_MAX_STEPS];
	struct control control = { 0 };
	struct counts counts = { 0 };
	unsigned int seed = 1;
	struct error error;
	uint64_t layout;
	void *ring;

	fill_maze(&seed);
	if (argc < 2 || control_open(&control, &error) || (ring = start(&control)) == MAP_FAILED ||
	    control_get_space_hash(&control, getpid(), &layout))
		return 1;
	for (int round = 0; round < (int)number(argv[1]); round++) {
		for (uint64_t id = 0; id < 8; id++) {
			const struct control_setting which[] = { { PYROPROF_A_LAYOUT, layout },
								 { PYROPROF_A_WALKER, id } };
			size_t count = random_steps(&seed, steps);
			int result;

			control_send(&control, PYROPROF_CMD_REMOVE_WALKER, which, 2);
			result = control_add_walker(&control, layout, id, id % 2, steps, count);
			counts.added += !result;
			counts.refused += result == -EINVAL;
		}
		spin(12);
		read_ring(ring, &counts);
	}
	printf("{\"added\": %u, \"refused\": %u, \"samples\": %u, \"cut\": %u, \"largest\": %u}\n",
	       counts.added, counts.refused, counts.samples, counts.cut, counts.largest);
	return 0;
}
