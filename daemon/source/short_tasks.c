// SPDX-License-Identifier: Apache-2.0
#include "source/short_tasks.h"

#include "base/table.h"
#include "source/ring_size.h"

#define TICKS_PER_TASK 16 /* in a task of mean lifetime; each tick is an interrupt */
#define MIN_PERIOD_NS (NS_PER_MS / 8)
#define MIN_EXITS 4 /* before the period is shortened */
#define RECENT_EXITS 64 /* about how many the mean lifetime is taken over */
#define RING_HOLDS_NS (16 * NS_PER_MS)
#define MAX_PARENTS 64 /* each costs a descriptor per CPU, which stays open after it exits */
#define FRESH_NS (100 * NS_PER_MS) /* the thread id in an older event may have been reused */

struct timed_task {
	uint32_t tid, pid;
	uint64_t timed_since; /* when it got a faster timer, or 0 */
	bool begun; /* the faster timer has given a sample */
	bool ticked; /* the faster timer has fired since the slower one last did */
};

struct short_tasks {
	struct perf_set *fast;
	uint64_t slow_period, min_period;
	uint64_t reset_at; /* faster timers that were opened before this time are closed */
	unsigned int parents;
	bool mapped, stopped;
	struct table by_tid;

	uint64_t recent_exits, recent_ns, lost;

	/* Of each slow period's worth of fast samples, the one that passes @pick is kept. */
	int64_t phase, pick;
	unsigned short random[3];
};

struct short_tasks *short_tasks_new(const struct perf_set *samples)
{
	struct short_tasks *tasks = xzalloc(sizeof(*tasks));
	uint64_t seed = now_ns();

	tasks->fast = xzalloc(sizeof(*tasks->fast));
	*tasks->fast = (struct perf_set){
		.attr = samples->attr,
		.decode = samples->decode,
		.config = samples->config,
		.streams = samples->streams,
	};
	tasks->fast->attr.sample_type |= PERF_SAMPLE_PERIOD;
	tasks->fast->attr.disabled = tasks->fast->attr.enable_on_exec = 0;
	tasks->slow_period = samples->attr.sample_period;
	tasks->min_period = MIN_PERIOD_NS;
	memcpy(tasks->random, &seed, sizeof(tasks->random));
	return tasks;
}

static struct timed_task *task_of(struct short_tasks *tasks, uint32_t pid, uint32_t tid)
{
	struct timed_task *task = table_get(&tasks->by_tid, &tid, sizeof(tid));

	if (!task) {
		task = xzalloc(sizeof(*task));
		task->tid = tid;
		task->pid = pid;
		table_put(&tasks->by_tid, &task->tid, sizeof(tid), task);
	}
	return task;
}

/* An inherited timer's period cannot be changed. Each parent gets a new one when it next forks. */
static void reset(struct short_tasks *tasks, uint64_t period)
{
	perf_set_detach(tasks->fast);
	tasks->fast->attr.sample_period = period;
	tasks->parents = 0;
	tasks->reset_at = now_ns();
}

/* Mapped on demand, since most trees never need them. Smaller rings mean slower timers. */
static void map_rings(struct short_tasks *tasks)
{
	struct perf_set *fast = tasks->fast;
	uint64_t record = fast->attr.sample_stack_user;

	tasks->mapped = true;
	fast->ring_size = ring_size_of_perf(&(struct source_config){ .period_ns = MIN_PERIOD_NS },
					    host_size());
	for (; fast->ring_size >= PERF_RING_MIN; fast->ring_size /= 2) {
		fast->attr.wakeup_watermark = fast->ring_size / 8;
		if (!perf_set_map_rings(fast)) {
			tasks->min_period =
				MAX(MIN_PERIOD_NS, RING_HOLDS_NS * record / fast->ring_size);
			return;
		}
	}
	tasks->min_period = tasks->slow_period;
}

/* Adjusts the fast period, so that a task of mean CPU time takes about TICKS_PER_TASK ticks. */
static void adapt(struct short_tasks *tasks)
{
	uint64_t period = tasks->fast->attr.sample_period, wanted;

	tasks->recent_ns += (tasks->fast->lost - tasks->lost) * period;
	tasks->lost = tasks->fast->lost;
	if (tasks->recent_exits > RECENT_EXITS ||
	    tasks->recent_ns > tasks->slow_period * TICKS_PER_TASK * RECENT_EXITS) {
		tasks->recent_exits /= 2;
		tasks->recent_ns /= 2;
	}
	wanted = tasks->recent_ns / TICKS_PER_TASK / MAX(tasks->recent_exits, 1);
	if (!tasks->mapped && tasks->recent_exits >= MIN_EXITS &&
	    2 * MAX(wanted, MIN_PERIOD_NS) <= tasks->slow_period)
		map_rings(tasks);
	wanted = MAX(wanted, tasks->min_period);
	if (period < tasks->slow_period && wanted >= 2 * period)
		reset(tasks, MIN(wanted, tasks->slow_period));
	else if (tasks->recent_exits >= MIN_EXITS && 2 * wanted <= period)
		reset(tasks, wanted);
}

static void on_fork(struct short_tasks *tasks, const struct event *event)
{
	struct timed_task *parent;
	uint64_t now;

	if (tasks->fast->attr.sample_period >= tasks->slow_period)
		return;
	parent = task_of(tasks, event->parent.pid, event->parent.tid);
	if (parent->timed_since >= tasks->reset_at) {
		if (parent->timed_since <= event->time)
			task_of(tasks, event->pid, event->tid)->timed_since = parent->timed_since;
		return;
	}
	if (tasks->parents == MAX_PARENTS)
		reset(tasks, tasks->fast->attr.sample_period);
	/* The time is taken first, so that no child with a timer is thought to lack one. */
	now = now_ns();
	if (now - event->time > FRESH_NS)
		return;
	parent->timed_since = now;
	tasks->parents += perf_set_attach(tasks->fast, (pid_t)parent->tid);
}

/* A thread that execs keeps its timers and takes its leader's id, once the others have exited. */
static void on_exec(struct short_tasks *tasks, const struct event *event)
{
	struct timed_task *task = table_get(&tasks->by_tid, &event->tid, sizeof(event->tid));

	if (task && task->timed_since)
		return;
	table_for_each(task, &tasks->by_tid) {
		if (task->pid == event->pid && task->tid != event->tid)
			break;
	}
	if (!task)
		return;
	task_of(tasks, event->pid, event->tid)->timed_since = task->timed_since;
	free(table_remove(&tasks->by_tid, &task->tid, sizeof(task->tid)));
}

/* A tick stands for half a period on either side. A task's first also covers all earlier time. */
static bool keep_fast(struct short_tasks *tasks, struct event *event)
{
	struct timed_task *task = task_of(tasks, event->pid, event->tid);
	uint64_t weight = event->sample.weight + (task->begun ? 0 : event->sample.weight / 2);
	int64_t period = (int64_t)tasks->slow_period;

	task->begun = task->ticked = true;
	tasks->recent_ns += weight;
	tasks->phase += (int64_t)weight;
	if (tasks->phase <= tasks->pick)
		return false;
	tasks->phase -= period;
	tasks->pick = (int64_t)(erand48(tasks->random) * (double)period);
	event->sample.weight = period;
	return true;
}

/* A task whose faster timer is closed, throttled or out of room is still sampled by the slower. */
static bool keep_slow(struct short_tasks *tasks, const struct event *event)
{
	struct timed_task *task = table_get(&tasks->by_tid, &event->tid, sizeof(event->tid));

	if (task && task->ticked) {
		task->ticked = false;
		return false;
	}
	tasks->recent_ns += event->sample.weight;
	return true;
}

bool short_tasks_filter(struct short_tasks *tasks, struct event *event)
{
	bool keep = true;

	if (event->type == EVENT_SAMPLE) {
		keep = event->sample.weight < tasks->slow_period ? keep_fast(tasks, event)
								 : keep_slow(tasks, event);
	} else if (event->type == EVENT_EXIT) {
		free(table_remove(&tasks->by_tid, &event->tid, sizeof(event->tid)));
		tasks->recent_exits++;
	} else if (event->type == EVENT_EXEC) {
		on_exec(tasks, event);
	} else if (event->type == EVENT_GAP) {
		/* A child whose fork was missed could otherwise get a second faster timer. */
		reset(tasks, tasks->fast->attr.sample_period);
		table_free_values(&tasks->by_tid);
	}
	if (tasks->stopped)
		return keep;
	adapt(tasks);
	if (event->type == EVENT_FORK)
		on_fork(tasks, event);
	return keep;
}

void short_tasks_stop(struct short_tasks *tasks)
{
	perf_set_stop(tasks->fast);
	tasks->stopped = true;
}

void short_tasks_free(struct short_tasks *tasks)
{
	if (!tasks)
		return;
	perf_set_close(tasks->fast);
	table_free_values(&tasks->by_tid);
	free(tasks);
}
