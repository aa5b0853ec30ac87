// SPDX-License-Identifier: Apache-2.0
#include "source/perf_set.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define OPEN_TRIES 5 /* a target that never stops forking is taken as it is */

struct perf_cpu {
	struct stream *stream;
	VEC(int) fds; /* the first owns the ring */
};

int perf_event_open(struct perf_event_attr *attr, pid_t pid, int cpu, unsigned long flags)
{
	attr->size = sizeof(*attr);
	return (int)syscall(SYS_perf_event_open, attr, pid, cpu, -1, flags | PERF_FLAG_FD_CLOEXEC);
}

static size_t decode(struct stream *stream)
{
	size_t offset = stream->tail & (stream->size - 1);
	const struct perf_event_header *header = (const void *)(stream->data + offset);
	struct perf_set *set = stream->owner;
	size_t size = header->size;
	struct reader body;

	if (size < sizeof(*header) || size % WORD_SIZE || size > stream->size)
		return 0;
	if (size > stream->size - offset) {
		stream->unwrapped.len = 0;
		vec_append(&stream->unwrapped, header, stream->size - offset);
		vec_append(&stream->unwrapped, stream->data, size - stream->unwrapped.len);
		header = (const void *)stream->unwrapped.at;
	}
	body = reader_of(header + 1, size - sizeof(*header));
	return set->decode(set, header, body, &stream->event) ? size : 0;
}

static int map_ring(struct perf_set *set, struct perf_cpu *cpu, int fd)
{
	struct perf_event_mmap_page *header;

	cpu->stream = streams_map(set->streams, fd, set->ring_size, 0);
	set->ring_refused = !cpu->stream;
	if (!cpu->stream)
		return -errno;
	header = cpu->stream->map;
	cpu->stream->shared_head = (const uint64_t *)&header->data_head;
	cpu->stream->shared_tail = (uint64_t *)&header->data_tail;
	cpu->stream->decode = decode;
	cpu->stream->owner = set;
	cpu->stream->gap_below = set->gap_below;
	streams_watch(set->streams, fd);
	return 0;
}

static int open_event(struct perf_set *set, unsigned int number, pid_t task)
{
	bool by_cgroup = set->config.scope == SCOPE_CGROUP;
	struct perf_event_attr attr = set->attr;
	struct perf_cpu *cpu;
	int fd;

	if (cpus_has(&set->config.left_out, number)) {
		if (!set->on_every_cpu)
			return 0;
		/* A wake-up interrupts the writing CPU, so make it as rare as perf allows. */
		attr.wakeup_watermark = set->ring_size;
	}
	while (set->cpus.len <= number)
		vec_push(&set->cpus, { 0 });
	cpu = &set->cpus.at[number];
	fd = perf_event_open(&attr, by_cgroup ? set->config.cgroup_fd : task, (int)number,
			     by_cgroup ? PERF_FLAG_PID_CGROUP : 0);
	if (fd < 0) /* An offline CPU, or a task that has just exited, is not an error. */
		return errno == ENODEV || errno == ESRCH ? 0 : -errno;
	vec_push(&cpu->fds, fd);
	if (!cpu->stream)
		return map_ring(set, cpu, fd);
	return ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, cpu->fds.at[0]) ? -errno : 0;
}

static void disable(struct perf_cpu *cpu)
{
	vec_for_each(fd, &cpu->fds)
		ioctl(*fd, PERF_EVENT_IOC_DISABLE, 0);
}

/* Closes the CPU's events. The ring stays mapped until it has been drained. */
static void retire(struct perf_cpu *cpu)
{
	disable(cpu);
	vec_for_each(fd, &cpu->fds)
		close(*fd);
	vec_free(&cpu->fds);
	if (cpu->stream)
		cpu->stream->retired = true;
	cpu->stream = NULL;
}

static bool follows_tasks(const struct perf_set *set)
{
	return set->config.scope == SCOPE_COMMAND || set->config.scope == SCOPE_TREE;
}

static bool has_task_outside(const struct source_config *config, pid_list *known)
{
	pid_list tasks = { 0 };
	bool found = false;

	vec_sort(known, compare_pids);
	scope_list_threads(config, &tasks);
	vec_for_each(task, &tasks)
		found |= !bsearch(task, known->at, known->len, sizeof(*task), compare_pids);
	vec_free(&tasks);
	return found;
}

/* Sets *@grew if a task has appeared meanwhile, which may or may not have inherited the events. */
static int open_events(struct perf_set *set, bool *grew)
{
	pid_list tasks = { 0 };
	int result = 0;

	if (follows_tasks(set))
		scope_list_threads(&set->config, &tasks);
	else
		vec_push(&tasks, -1);

	vec_for_each(task, &tasks) {
		for (unsigned int cpu = 0, end = cpu_count(); cpu < end && !result; cpu++)
			result = open_event(set, cpu, *task);
	}
	*grew = !result && set->config.scope == SCOPE_TREE && tasks.len &&
		has_task_outside(&set->config, &tasks);
	vec_free(&tasks);
	return result;
}

static void undo_start(struct perf_set *set, size_t stream_count)
{
	vec_for_each(cpu, &set->cpus)
		retire(cpu);
	streams_truncate(set->streams, stream_count);
}

int perf_set_start(struct perf_set *set, const struct source_config *config,
		   struct streams *streams)
{
	size_t stream_count = streams->all.len;

	set->config = *config;
	set->streams = streams;
	set->ring_refused = false;
	set->attr.sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
	set->attr.sample_id_all = 1;
	set->attr.use_clockid = 1;
	set->attr.clockid = CLOCK_MONOTONIC;
	set->attr.watermark = 1;
	set->attr.exclude_hv = 1;
	set->attr.inherit = follows_tasks(set);
	set->attr.disabled = config->scope == SCOPE_COMMAND;
	set->attr.enable_on_exec = config->scope == SCOPE_COMMAND;

	for (int tries = 1;; tries++) {
		bool grew;
		int result = open_events(set, &grew);

		/* A task that lacks only side-band is read from /proc at its first sample. */
		streams->may_lack_tasks |= grew && tries == OPEN_TRIES && !set->on_every_cpu;
		grew = grew && tries < OPEN_TRIES;
		if (result || grew)
			undo_start(set, stream_count);
		if (!grew)
			return result;
	}
}

/* Each ring is owned by an event on our own thread that is never enabled. */
int perf_set_map_rings(struct perf_set *set)
{
	const struct perf_event_attr attr = set->attr;
	size_t stream_count = set->streams->all.len;
	int result = 0;

	set->attr.disabled = 1;
	set->attr.inherit = 0;
	for (unsigned int cpu = 0, end = cpu_count(); cpu < end && !result; cpu++)
		result = open_event(set, cpu, 0);
	set->attr = attr;
	if (result)
		undo_start(set, stream_count);
	return result;
}

bool perf_set_attach(struct perf_set *set, pid_t task)
{
	bool opened = false;

	for (unsigned int number = 0; number < set->cpus.len; number++) {
		size_t before = set->cpus.at[number].fds.len;

		if (before && open_event(set, number, task))
			break;
		opened |= set->cpus.at[number].fds.len > before;
	}
	return opened;
}

void perf_set_detach(struct perf_set *set)
{
	vec_for_each(cpu, &set->cpus) {
		while (cpu->fds.len > 1)
			close(cpu->fds.at[--cpu->fds.len]);
	}
}

int perf_set_explain(const struct perf_set *set, int result, struct error *error)
{
	const char *cause = strerror(-result);

	if (set->ring_refused)
		return fail(
			error,
			"cannot map perf's rings: %s (raise the sysctl kernel.perf_event_mlock_kb or ulimit -l, or grant CAP_IPC_LOCK)",
			cause);
	if (result == -EMFILE)
		return fail(
			error,
			"cannot open a perf event for each thread and CPU: %s (raise ulimit -n)",
			cause);
	if (result != -EACCES && result != -EPERM)
		return fail(
			error,
			"perf_event_open failed: %s (check that the kernel has CONFIG_PERF_EVENTS%s)",
			cause,
			set->config.scope == SCOPE_CGROUP
				? ", and the cgroup its perf_event controller"
				: "");
	return fail(
		error,
		"perf_event_open is not permitted: the sysctl kernel.perf_event_paranoid is %ld, and must be at most %s (lower it, or run as root or with CAP_PERFMON; in a container, seccomp must allow the call)",
		procfs_number("/proc/sys/kernel/perf_event_paranoid"),
		follows_tasks(set) ? "2 for a process of your own" : "0 for a host or a cgroup");
}

void perf_set_cpu_online(struct perf_set *set, unsigned int cpu)
{
	/* Per-task events survive CPU hotplug, but per-CPU events must be opened again. */
	if (follows_tasks(set))
		return;
	if (cpu < set->cpus.len)
		retire(&set->cpus.at[cpu]);
	set->cpu_failures += open_event(set, cpu, -1) != 0;
}

void perf_set_stop(struct perf_set *set)
{
	vec_for_each(cpu, &set->cpus)
		disable(cpu);
}

void perf_set_resume(struct perf_set *set)
{
	vec_for_each(cpu, &set->cpus) {
		vec_for_each(fd, &cpu->fds)
			ioctl(*fd, PERF_EVENT_IOC_ENABLE, 0);
	}
}

struct perf_counts perf_set_read(struct perf_set *set)
{
	struct perf_counts sum = { 0 };

	vec_for_each(cpu, &set->cpus) {
		bool is_displaced = false;

		vec_for_each(fd, &cpu->fds) {
			uint64_t one[2] = { 0 };

			is_displaced |= !read(*fd, one, sizeof(one));
			sum.value += one[0];
			sum.lost += one[1];
		}
		sum.displaced_cpus += is_displaced;
		sum.cpus += cpu->fds.len && !is_displaced;
	}
	return sum;
}

void perf_set_close(struct perf_set *set)
{
	if (!set)
		return;
	vec_for_each(cpu, &set->cpus)
		retire(cpu);
	vec_free(&set->cpus);
	free(set);
}
