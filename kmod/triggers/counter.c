// SPDX-License-Identifier: GPL-2.0-only
#include "triggers/counter.h"

#include <linux/cred.h>
#include <linux/workqueue.h>

/* The queue is unbound, since a real-time task can monopolise any one CPU. */
static struct workqueue_struct *workqueue;

int pp_counters_init(void)
{
	workqueue = alloc_workqueue(KBUILD_MODNAME "-counters", WQ_UNBOUND, 0);
	return workqueue ? 0 : -ENOMEM;
}

void pp_counters_uninit(void)
{
	destroy_workqueue(workqueue);
}

void pp_counters_queue(struct work_struct *work)
{
	queue_work(workqueue, work);
}

int pp_counter_open(struct pp_counter *counter, unsigned int number, struct perf_event_attr *attr,
		    perf_overflow_handler_t handler)
{
	/* perf checks its caller's privileges, and the sender of a request need not have any. */
	const struct cred *own = override_creds(counter->cpu->sampler->credentials);
	struct perf_event *event;

	attr->size = sizeof(*attr);
	attr->pinned = 1;
	event = perf_event_create_kernel_counter(attr, number, NULL, handler, counter);
	revert_creds(own);
	if (IS_ERR(event))
		return PTR_ERR(event);
	/* Only the system call checks this. */
	if (!pp_compat_can_interrupt(event)) {
		perf_event_release_kernel(event);
		return -EOPNOTSUPP;
	}
	counter->event = event;
	return 0;
}

int pp_counter_open_software(struct pp_counter *counter, unsigned int number, u64 config,
			     u64 period, perf_overflow_handler_t handler)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = config,
					.sample_period = period };

	return pp_counter_open(counter, number, &attr, handler);
}

void pp_counter_close(struct pp_counter *counter)
{
	if (counter->event)
		perf_event_release_kernel(counter->event);
	counter->event = NULL;
}
