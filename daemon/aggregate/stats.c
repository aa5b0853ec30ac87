// SPDX-License-Identifier: Apache-2.0
/* Sums the stats of intervals, and formats them. Any thread. */
#include "aggregate/interval.h"

#include <inttypes.h>
#include <stdio.h>

const char *const loss_names[LOSS_CAUSES] = {
	[LOSS_RING_FULL] = "ring_full", [LOSS_BAD_TAIL] = "corrupt_ring", [LOSS_NESTED] = "nested",
	[LOSS_UNSAMPLED] = "unsampled", [LOSS_STUCK] = "stuck_process",
};

void stats_add(struct sample_stats *sum, const struct sample_stats *stats)
{
	sum->samples += stats->samples;
	sum->overflowed += stats->overflowed;
	sum->unnamed += stats->unnamed;
	sum->stalled_ns += stats->stalled_ns;
	sum->detached_heaps += stats->detached_heaps;
	sum->stopped_events += stats->stopped_events;
	for (size_t i = 0; i < END_COUNT; i++)
		sum->ends[i] += stats->ends[i];
	losses_add(&sum->losses, &stats->losses, 1);
}

void stats_add_all(struct sample_stats *sum, const struct interval *first)
{
	for (const struct interval *at = first; at; at = at->next)
		stats_add(sum, at->type == TYPE_WALL ? &at->own_stats : &at->stats);
}

/* Writes " (LEAD3 this, 1 that)", leaving out what is zero. */
static void list_causes(FILE *out, const char *lead, const uint64_t *counts,
			const char *const *causes, size_t size)
{
	bool any = false;

	for (size_t i = 0; i < size; i++) {
		if (!counts[i] || !causes[i])
			continue;
		fprintf(out, "%s%s%" PRIu64 " %s", any ? ", " : " (", any ? "" : lead, counts[i],
			causes[i]);
		any = true;
	}
	fputs(any ? ")" : "", out);
}

char *stats_format(const struct sample_stats *stats)
{
	static const char *const loss_causes[LOSS_CAUSES] = {
		[LOSS_RING_FULL] = "to a full ring",
		[LOSS_BAD_TAIL] = "to a corrupt ring",
		[LOSS_NESTED] = "inside another sample",
		[LOSS_UNSAMPLED] = "in time that perf did not sample",
		[LOSS_STUCK] = "in stuck processes that a rule might drop",
	};
	uint64_t with_stack = stats->samples - stats->ends[END_NO_STACK];
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return xasprintf("%" PRIu64 " samples", stats->samples);
	fprintf(out, "%" PRIu64 " sample%s", stats->samples, stats->samples == 1 ? "" : "s");
	if (with_stack) {
		/* Rounded down, so that 100% means all. */
		uint64_t tenths = stats->ends[END_ROOT] * 1000 / with_stack;

		fprintf(out, ", %" PRIu64 ".%" PRIu64 "%% of user stacks whole", tenths / 10,
			tenths % 10);
		list_causes(out, "cut: ", stats->ends, walk_end_causes, END_COUNT);
	}
	if (stats->unnamed)
		fprintf(out, ", %" PRIu64 " with an unknown JIT frame", stats->unnamed);
	if (stats->stalled_ns)
		fprintf(out, ", %.1f s stalled", (double)stats->stalled_ns / NS_PER_SEC);
	fprintf(out, ", %" PRIu64 " lost", losses_total(&stats->losses));
	list_causes(out, "", stats->losses.samples, loss_causes, LOSS_CAUSES);
	fclose(out);
	return text;
}
