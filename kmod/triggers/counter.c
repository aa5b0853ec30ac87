// SPDX-License-Identifier: GPL-2.0-only
#include "triggers/counter.h"

#include <linux/cred.h>

int pp_counter_open(struct pp_counter *counter, unsigned int number, u32 type, u64 config,
		    u64 period, perf_overflow_handler_t handler)
{
	struct perf_event_attr attr = {
		.type = type,
		.size = sizeof(attr),
		.config = config,
		.sample_period = period,
		.pinned = 1,
	};
	/* perf checks its caller's privileges, and the sender of a request need not have any. */
	const struct cred *own = override_creds(counter->cpu->sampler->credentials);
	struct perf_event *event =
		perf_event_create_kernel_counter(&attr, number, NULL, handler, counter);

	revert_creds(own);
	if (IS_ERR(event))
		return PTR_ERR(event);
	counter->event = event;
	return 0;
}

void pp_counter_close(struct pp_counter *counter)
{
	if (counter->event)
		perf_event_release_kernel(counter->event);
	counter->event = NULL;
}
