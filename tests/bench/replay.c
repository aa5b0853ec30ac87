// SPDX-License-Identifier: Apache-2.0
/*
 * Linked into the daemon in place of its link to the module and of perf's side-band, so that it
 * profiles the made-up host in $REPLAY (fleet.h) and nothing of this one. All else is the product:
 * the rings' readers, the helpers, the spool and the sinks.
 */
#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "fleet.h"
#include "source/control.h"
#include "source/sideband.h"

#define WRAPPER(name) typeof(name) wrap_##name __asm__("__wrap_" #name)
WRAPPER(cpu_count);
WRAPPER(scope_list);
WRAPPER(sideband_open);
WRAPPER(streams_map);
WRAPPER(control_open);
WRAPPER(control_send);
WRAPPER(control_configure);
WRAPPER(control_counters);
WRAPPER(control_get_cgroup);
WRAPPER(control_set_cgroup);
WRAPPER(control_forget_cgroup);
WRAPPER(control_get_space_hash);
WRAPPER(control_add_walker);
typeof(streams_map) real_streams_map __asm__("__real_streams_map");

static struct fleet fleet;
static struct rings rings;

/* The side-band: each process's exec, and then its mappings. */
static struct {
	uint64_t head, tail, time;
	unsigned int process, step;
} story;

unsigned int wrap_cpu_count(void)
{
	return fleet.cpus;
}

void wrap_scope_list(const struct source_config *config, pid_list *pids)
{
	(void)config, (void)pids;
}

static int new_ring(size_t size)
{
	int fd = memfd_create("ring", MFD_CLOEXEC);

	return ftruncate(fd, (off_t)(getpagesize() + size)) ? -1 : fd;
}

static size_t tell_story(struct stream *stream)
{
	const struct program *program = fleet_program(&fleet, story.process);
	struct event *event = &stream->event;

	event->time = story.time;
	event->pid = event->tid = FIRST_PID + story.process;
	event->type = story.step ? EVENT_MMAP : EVENT_EXEC;
	if (story.step)
		event->mapped = program->mappings.at[story.step - 1];
	else
		event->comm = program->name;
	if (story.step++ == program->mappings.len) {
		story.process++;
		story.step = 0;
	}
	return 1;
}

struct perf_set *wrap_sideband_open(const struct source_config *config, struct streams *streams,
				    struct error *error)
{
	struct stream *stream = real_streams_map(streams, new_ring(0), 0, 0);

	(void)config, (void)error;
	for (unsigned int process = 0; process < fleet.processes; process++)
		story.head += 1 + fleet_program(&fleet, process)->mappings.len;
	story.time = now_ns();
	stream->size = story.head;
	stream->shared_head = &story.head;
	stream->shared_tail = &story.tail;
	stream->decode = tell_story;
	return xzalloc(sizeof(struct perf_set));
}

struct stream *wrap_streams_map(struct streams *streams, int fd, size_t size, off_t offset)
{
	(void)fd;
	return real_streams_map(streams, rings.fds.at[offset / getpagesize()], size, 0);
}

int wrap_control_open(struct control *control, struct error *error)
{
	(void)error;
	fleet_read(&fleet, getenv("REPLAY") ?: "");
	control->features = UINT32_MAX;
	control->device = rings.doorbell = eventfd(0, EFD_CLOEXEC);
	rings.counters = mmap(NULL, getpagesize(), PROT_READ | PROT_WRITE,
			      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	return 0;
}

/* The stand-in for the kernel is a process of its own, so that its cost is not the daemon's. */
static void start(void)
{
	pid_t daemon = getpid();

	while (rings.fds.len < fleet.cpus)
		vec_push(&rings.fds, new_ring(rings.size));
	if (fork())
		return;
	prctl(PR_SET_NAME, "replay-kernel");
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	fleet_run(&fleet, &rings);
	dprintf(STDOUT_FILENO, "%lu %lu\n", rings.counters[PYROPROF_COUNT_SAMPLES],
		rings.counters[PYROPROF_COUNT_DROP_RING_FULL]);
	_exit(kill(daemon, SIGTERM));
}

int wrap_control_configure(struct control *control, const struct control_setting *settings,
			   size_t count, const struct cpus *cpus)
{
	(void)control, (void)cpus;
	for (; count--; settings++) {
		if (settings->attribute == PYROPROF_A_PERIOD_NS)
			rings.period_ns = settings->value;
		else if (settings->attribute == PYROPROF_A_RING_SIZE)
			rings.size = settings->value;
		else if (settings->attribute == PYROPROF_A_WATERMARK)
			rings.watermark = settings->value;
	}
	return 0;
}

int wrap_control_send(struct control *control, enum pyroprof_command command,
		      const struct control_setting *settings, size_t count)
{
	(void)control, (void)settings, (void)count;
	if (command == PYROPROF_CMD_START)
		start();
	return 0;
}

int wrap_control_counters(struct control *control, uint64_t counters[__PYROPROF_COUNT_MAX])
{
	(void)control;
	memcpy(counters, rings.counters, __PYROPROF_COUNT_MAX * sizeof(*counters));
	return 0;
}

int wrap_control_get_cgroup(struct control *control, uint64_t id, struct cgroup_report *report)
{
	(void)control;
	snprintf(report->path, sizeof(report->path), "/system.slice/docker-%064lx.scope", id);
	report->state = (struct pyroprof_cgroup_state){ 0 };
	return 0;
}

int wrap_control_set_cgroup(struct control *control, uint64_t id, uint32_t divisor, type_set types)
{
	(void)control, (void)id, (void)divisor, (void)types;
	return 0;
}

int wrap_control_forget_cgroup(struct control *control, uint64_t id)
{
	(void)control, (void)id;
	return 0;
}

int wrap_control_get_space_hash(struct control *control, uint32_t pid, uint64_t *space_hash)
{
	(void)control;
	*space_hash = pid;
	return 0;
}

int wrap_control_add_walker(struct control *control, uint64_t space_hash, uint64_t id, bool parks,
			    const struct pyroprof_step *steps, size_t count)
{
	(void)control, (void)space_hash, (void)id, (void)parks, (void)steps, (void)count;
	return 0;
}
