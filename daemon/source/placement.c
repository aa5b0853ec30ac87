// SPDX-License-Identifier: Apache-2.0
#include "source/placement.h"

#include <stdio.h>

#include "base/work_queue.h"

#define STAT_FIELD_NAME 2
#define STAT_FIELD_PROCESSOR 39
#define WAIT_NS (100 * NS_PER_MS)

/* Runs on a worker, because reading a thread's stat file takes a lock that may be stuck. */
struct placement_check {
	struct task task;
	struct cpus left_out;
	pid_list tids;
	bool warned;
};

/* Reads the file under task/, since /proc/TID/stat sums over every thread of the process. */
static int last_cpu_of(pid_t tid)
{
	char name[32], text[2048], *field;

	snprintf(name, sizeof(name), "task/%d/stat", tid);
	procfs_read(tid, name, text, sizeof(text));
	field = strrchr(text, ')');
	for (int number = STAT_FIELD_NAME; field && number < STAT_FIELD_PROCESSOR; number++)
		field = strchr(field + 1, ' ');
	return field ? (int)strtol(field, NULL, 10) : -1;
}

static void run_check(struct task *task, void **scratch)
{
	struct placement_check *check = (struct placement_check *)task;
	struct cpus used = { 0 };
	char *list;

	(void)scratch;
	vec_for_each(tid, &check->tids) {
		int cpu = last_cpu_of(*tid);

		if (cpu >= 0 && cpus_has(&check->left_out, cpu))
			cpus_add(&used, cpu);
	}
	if (!cpus_count(&used))
		return;
	list = cpus_format(&used);
	log_warning(
		"the target runs on CPUs that are left out (%s), so its time there is missing (to sample and so interrupt them, give --cpus all, or a list that has them)",
		list);
	free(list);
	check->warned = true;
}

static void free_check(struct task *task)
{
	vec_free(&((struct placement_check *)task)->tids);
	free(task);
}

static struct placement_check *start_check(const struct source_config *config)
{
	static const struct work_type type = { "pyroprof-cpus",
					       "a target on a CPU that is left out goes unnoticed",
					       .max_hung = 1 };
	struct placement_check *check = xzalloc(sizeof(*check));
	struct work_queue queue = { .type = &type };

	check->task = (struct task){ .run = run_check, .free = free_check };
	check->left_out = config->left_out;
	if (config->scope == SCOPE_CGROUP)
		scope_list_cgroup(config->cgroup_fd, ".", &check->tids);
	else
		scope_list_threads(config, &check->tids);
	work_queue_submit(&queue, &check->task);
	work_queue_wait(&queue, now_ns() + WAIT_NS);
	work_queue_close(&queue);
	return check;
}

bool placement_warn(struct placement *placement, const struct source_config *config)
{
	bool warned;

	if (config->scope == SCOPE_HOST || !cpus_count(&config->left_out))
		return false;
	if (!placement->check)
		placement->check = start_check(config);
	if (task_state(&placement->check->task) == TASK_PENDING)
		return false;
	warned = placement->check->warned;
	placement_free(placement);
	return warned;
}

void placement_free(struct placement *placement)
{
	if (placement->check)
		task_release(&placement->check->task);
	placement->check = NULL;
}
