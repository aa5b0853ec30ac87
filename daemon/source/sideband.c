// SPDX-License-Identifier: Apache-2.0
#include "source/sideband.h"

#include <limits.h>
#include <unistd.h>

#include "source/ring_size.h"

struct map_entry sideband_read_mmap(struct reader *body)
{
	struct map_entry mapped = { 0 };

	reader_u64(body); /* pid and tid */
	mapped.start = reader_u64(body);
	mapped.end = mapped.start + reader_u64(body);
	mapped.offset = reader_u64(body);
	mapped.id.major = reader_u32(body);
	mapped.id.minor = reader_u32(body);
	mapped.id.inode = reader_u64(body);
	mapped.id.generation = reader_u64(body);
	reader_u64(body); /* protection and flags */
	mapped.path = reader_string(body);
	return mapped;
}

static bool decode_sideband(struct perf_set *set, const struct perf_event_header *header,
			    struct reader body, struct event *event)
{
	struct reader trailer = reader_from(body, body.left - 2 * sizeof(uint64_t));

	(void)set;
	event->pid = reader_u32(&trailer);
	event->tid = reader_u32(&trailer);
	event->time = reader_u64(&trailer);

	switch (header->type) {
	case PERF_RECORD_MMAP2:
		event->type = EVENT_MMAP;
		event->mapped = sideband_read_mmap(&body);
		break;
	case PERF_RECORD_COMM:
		event->type = header->misc & PERF_RECORD_MISC_COMM_EXEC ? EVENT_EXEC : EVENT_COMM;
		event->pid = reader_u32(&body);
		event->tid = reader_u32(&body);
		event->comm = reader_string(&body);
		break;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		event->type = header->type == PERF_RECORD_FORK ? EVENT_FORK : EVENT_EXIT;
		event->pid = reader_u32(&body);
		event->parent.pid = reader_u32(&body);
		event->tid = reader_u32(&body);
		event->parent.tid = reader_u32(&body);
		break;
	case PERF_RECORD_LOST:
		event->type = EVENT_GAP;
		break;
	default:
		break;
	}
	return !body.failed && !trailer.failed;
}

int sideband_hold_task_hooks(void)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.disabled = 1,
		.exclude_kernel = 1,
		.exclude_hv = 1,
	};

	return perf_event_open(&attr, getpid(), -1, 0);
}

struct perf_set *sideband_open(const struct source_config *config, struct streams *streams,
			       struct error *error)
{
	struct perf_set *set = xzalloc(sizeof(*set));
	int result;

	set->attr = (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.exclude_kernel = 1,
		.mmap = 1,
		.mmap2 = 1,
		.comm = 1,
		.comm_exec = 1,
		.task = 1,
		/* Wake at once, so that a short-lived process's files are opened while it lives. */
		.wakeup_watermark = 1,
	};
	set->ring_size = ring_size_of_sideband(host_size());
	/* A process may exec on a CPU that is left out, and then run on another. */
	set->on_every_cpu = true;
	set->gap_below = 2 * (size_t)PATH_MAX;
	set->decode = decode_sideband;
	result = perf_set_start(set, config, streams);
	if (!result)
		return set;
	perf_set_explain(set, result, error);
	perf_set_close(set);
	return NULL;
}
