// SPDX-License-Identifier: Apache-2.0
#include "source/source.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/work_queue.h"
#include "source/backend.h"
#include "source/control.h"
#include "source/event_monitor.h"
#include "source/kernel_cost.h"
#include "source/sideband.h"
#include "source/suspend.h"

#define UNSAMPLED_MIN 4 /* periods; a thread always has a partial period on each CPU */
#define UNSAMPLED_SHARE 50
#define UEVENT_GROUP_KERNEL 1
#define UEVENT_CPU_ONLINE "online@/devices/system/cpu/cpu"
#define UEVENT_MODULE_LOADED "add@/module/"

/* In the order that "auto" tries them. */
static const struct backend *const backends[] = { &module_backend, &perf_backend };

struct source {
	const struct backend *backend;
	void *state;
	struct source_config config;
	struct streams streams;
	struct suspend_watch suspend;
	struct kernel_account account;
	struct event_monitor monitor;
	struct error fallback;
	char *left_out;
	int uevent_fd, task_hooks_fd;
	bool stopped;
};

/* The kernel's uevents announce CPUs that come online and modules that are loaded. */
static int open_uevents(void)
{
	struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = UEVENT_GROUP_KERNEL };
	int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK,
			NETLINK_KOBJECT_UEVENT);

	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address))) {
		log_warning(
			"cannot listen for uevents: %m; CPUs and modules that appear later will be missed");
		close_fd(&fd);
	}
	return fd;
}

static int give_up(struct source_config *config, type_set types, const char *problem,
		   struct error *error)
{
	if (config->one_off)
		return fail(error, "%s", problem);
	log_warning("%s", problem);
	config->types = config->types & ~types ?: TYPE_BIT(TYPE_CPU);
	return 0;
}

int backend_narrow(struct source_config *config, type_set possible, const char *why,
		   struct error *error)
{
	char names[TYPES_TEXT_SIZE];
	struct error problem;

	if (!(config->types & ~possible))
		return 0;
	fail(&problem, "cannot profile %s: %s", types_list(config->types & ~possible, names), why);
	return give_up(config, ~possible, problem.text, error);
}

int backend_drop_event(struct source_config *config, const struct event_spec *spec, const char *why,
		       struct error *error)
{
	struct error problem;

	fail(&problem, "cannot sample '%s': %s", spec->text, why);
	config->refused_event = config->one_off;
	return give_up(config, TYPE_BIT(spec->type), problem.text, error);
}

int backend_keep_timer(struct source_config *config, const char *why, struct error *error)
{
	struct error problem;

	config->ticks_by_cycles = false;
	fail(&problem, "cannot take CPU samples by cycles%s: %s",
	     config->one_off ? "" : ", so the timer takes them", why);
	return give_up(config, 0, problem.text, error);
}

static type_set types_of_backend(const struct backend *backend, const struct source_config *config)
{
	return backend->types | event_list_types(&config->events, backend->event_kinds);
}

static int open_backend(struct source *source, struct error *error)
{
	bool automatic = !strcmp(source->config.name, "auto");

	for (size_t i = 0; i < ARRAY_SIZE(backends); i++) {
		type_set possible = types_of_backend(backends[i], &source->config);

		source->backend = backends[i];
		if (!automatic && strcmp(source->config.name, backends[i]->name) != 0)
			continue;
		/* An event that the module refused is no reason to go without the module. */
		if (automatic && i && source->config.one_off &&
		    (source->config.refused_event || source->config.ticks_by_cycles))
			break;
		if (automatic && i && source->config.one_off && source->config.types & ~possible)
			return backend_narrow(&source->config, possible, error->text, error);
		if (automatic && i) {
			source->fallback = *error;
			log_warning("%s; falling back to the %s source, which %s", error->text,
				    backends[i]->name, backends[i]->limits);
		}
		if (backend_narrow(
			    &source->config, possible,
			    automatic
				    ? "that takes the module"
				    : "that takes the module (run: modprobe pyroprof; use --source auto)",
			    error))
			break;
		source->state = backends[i]->open(&source->config, &source->streams, error);
		if (source->state)
			return 0;
		streams_clear(&source->streams);
	}
	return -1;
}

/* Only perf's rings have an owner. The module counts its own. */
static void count_perf_rings(struct source *source)
{
	size_t bytes = 0;

	vec_for_each(stream, &source->streams.all)
		bytes += (*stream)->owner ? (*stream)->map_size : 0;
	__atomic_store_n(&source->account.perf_rings, bytes, __ATOMIC_RELAXED);
}

struct source *source_open(const struct source_config *config, struct error *error)
{
	const struct cpus sampled = cpus_without(cpus_present(), &config->left_out);
	struct source *source;

	if (!cpus_count(&sampled)) {
		fail(error,
		     "every CPU is isolated, so none would be sampled (name some with --cpus)");
		return NULL;
	}
	source = xzalloc(sizeof(*source));
	source->config = *config;
	source->monitor.checked_at = now_ns();
	source->left_out = cpus_format_present(&config->left_out);
	source->task_hooks_fd = source->left_out ? sideband_hold_task_hooks() : -1;
	suspend_watch_open(&source->suspend);
	source->uevent_fd = open_uevents();
	source->streams.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (source->streams.epoll_fd < 0)
		fail(error, "cannot create an epoll descriptor: %m");
	if (source->streams.epoll_fd < 0 || open_backend(source, error)) {
		source_close(source);
		return NULL;
	}
	streams_watch(&source->streams, source->uevent_fd);
	streams_watch(&source->streams, source->suspend.timer_fd);
	source->account.control = source_control(source);
	count_perf_rings(source);
	kernel_account_open(&source->account);
	return source;
}

struct last_close {
	struct task task;
	int fd;
};

static void close_last(struct task *task, void **scratch)
{
	(void)scratch;
	close_fd(&((struct last_close *)task)->fd);
}

static void free_last(struct task *task)
{
	close_last(task, NULL);
	free(task);
}

/* Closing a session removes its uprobes from every process, which can hang on a stuck one. */
static void close_in_background(int device)
{
	static const struct work_type type = { "pyroprof-close", "ending a session may hang",
					       .max_hung = 1 };
	struct last_close *last = xzalloc(sizeof(*last));
	struct work_queue queue = { .type = &type };

	*last = (struct last_close){ { .run = close_last, .free = free_last }, device };
	work_queue_submit(&queue, &last->task);
	work_queue_close(&queue);
	task_release(&last->task);
}

void source_close(struct source *source)
{
	int device = -1;

	if (!source)
		return;
	if (source->state && source->config.types & types_with_uprobes(&source->config))
		device = fcntl(source_control(source)->device, F_DUPFD_CLOEXEC, 0);
	if (source->state) {
		kernel_account_close(&source->account);
		source->backend->close(source->state);
	}
	streams_clear(&source->streams);
	if (device >= 0)
		close_in_background(device);
	close_fd(&source->streams.epoll_fd);
	close_fd(&source->uevent_fd);
	close_fd(&source->task_hooks_fd);
	suspend_watch_close(&source->suspend);
	free(source->left_out);
	free(source);
}

bool source_set_period(struct source *source, uint64_t period_ns)
{
	const struct control_setting period = { PYROPROF_A_PERIOD_NS, period_ns };
	struct control *control = source_control(source);

	if (!control || control_send(control, PYROPROF_CMD_SET_PERIOD, &period, 1))
		return false;
	source->config.period_ns = period_ns;
	return true;
}

const char *source_name(const struct source *source)
{
	return source->backend->name;
}

const struct error *source_fallback(const struct source *source)
{
	return &source->fallback;
}

const struct source_config *source_configuration(const struct source *source)
{
	return &source->config;
}

const char *source_left_out(const struct source *source)
{
	return source->left_out;
}

struct control *source_control(struct source *source)
{
	return source->backend->control ? source->backend->control(source->state) : NULL;
}

int source_fd(const struct source *source)
{
	return source->streams.epoll_fd;
}

static void announce(enum event_type type, event_handler *handler, void *context)
{
	handler(context, &(struct event){ .type = type, .time = now_ns() });
}

/* A CPU loses its perf events when it goes offline, so they must be opened again. */
static void restart_cpus(struct source *source, unsigned int first, unsigned int end)
{
	for (unsigned int cpu = first; cpu < end; cpu++)
		source->backend->cpu_online(source->state, cpu);
}

/* Returns whether side-band may have been missed. */
static bool read_uevents(struct source *source, event_handler *handler, void *context)
{
	bool gap = false;

	while (!source->stopped) {
		char text[256] = "";
		bool got = recv(source->uevent_fd, text, sizeof(text) - 1, 0) >= 0;
		bool missed = !got && errno == ENOBUFS;

		if (!got && !missed)
			break;
		if (missed || starts_with(text, UEVENT_MODULE_LOADED))
			announce(EVENT_MODULE_LOADED, handler, context);
		if (missed) {
			restart_cpus(source, 0, cpu_count());
			gap = true;
		} else if (starts_with(text, UEVENT_CPU_ONLINE)) {
			unsigned int cpu = strtoul(text + strlen(UEVENT_CPU_ONLINE), NULL, 10);

			restart_cpus(source, cpu, cpu + 1);
			gap = true;
		}
	}
	return gap;
}

struct filtered {
	struct source *source;
	event_handler *handler;
	void *context;
};

static void filter_event(void *context, const struct event *event)
{
	const struct filtered *to = context;
	struct event copy = *event;

	if (to->source->backend->filter(to->source->state, &copy))
		to->handler(to->context, &copy);
}

bool source_has_sideband(const struct source *source)
{
	return streams_have_sideband(&source->streams);
}

void source_drain_until(struct source *source, uint64_t until, event_handler *handler,
			void *context)
{
	struct filtered filtered = { source, handler, context };
	struct epoll_event ready[64];
	bool gap;

	if (source->backend->filter) {
		handler = filter_event;
		context = &filtered;
	}
	while (epoll_wait(source_fd(source), ready, ARRAY_SIZE(ready), 0) == ARRAY_SIZE(ready))
		;
	gap = read_uevents(source, handler, context);
	if (!source->stopped && suspend_watch_check(&source->suspend)) {
		restart_cpus(source, 0, cpu_count());
		gap = true;
	}
	/* Side-band's wake-up has been used, so side-band that was left would wait for a tick. */
	if (gap || until == UINT64_MAX || source_has_sideband(source))
		until = now_ns();
	streams_drain(&source->streams, source->stopped ? UINT64_MAX : until, handler, context);
	count_perf_rings(source);
	if (gap)
		announce(EVENT_GAP, handler, context);
}

void source_drain(struct source *source, event_handler *handler, void *context)
{
	source_drain_until(source, UINT64_MAX, handler, context);
}

void source_stop(struct source *source)
{
	source->backend->stop(source->state);
	source->stopped = true;
}

uint64_t source_check_events(struct source *source, uint64_t budget)
{
	uint64_t before = source->monitor.pauses;

	if (!source->stopped)
		event_monitor_check(&source->monitor, source->backend, source->state,
				    &source->config,
				    budget ? MAX(budget / source->backend->budget_divisor, 1) : 0);
	return source->monitor.pauses - before;
}

const char *source_note(const struct source *source, enum profile_type type, uint64_t since)
{
	const char *note = event_monitor_note(&source->monitor, &source->config, type, since);

	if (note || !source->streams.may_lack_tasks)
		return note;
	return "the target kept starting tasks while perf's events were being opened, so one that started just then may be missing (record its cgroup, or use the module)";
}

struct losses source_losses(struct source *source, enum profile_type type)
{
	struct losses losses = { 0 };

	if (type != TYPE_GOROUTINE &&
	    types_of_samples(types_of_backend(source->backend, &source->config)) & TYPE_BIT(type))
		source->backend->losses(source->state, type, &losses);
	return losses;
}

uint64_t losses_total(const struct losses *losses)
{
	uint64_t total = 0;

	for (size_t i = 0; i < LOSS_CAUSES; i++)
		total += losses->samples[i];
	return total;
}

uint64_t losses_unsampled(uint64_t periods, uint64_t accounted)
{
	uint64_t missing = periods - MIN(periods, accounted);

	return missing > UNSAMPLED_MIN + periods / UNSAMPLED_SHARE ? missing : 0;
}

void losses_add(struct losses *sum, const struct losses *losses, int sign)
{
	for (size_t i = 0; i < LOSS_CAUSES; i++)
		sum->samples[i] += sign * losses->samples[i];
	sum->weight += sign * losses->weight;
	sum->cpu_failures += sign * losses->cpu_failures;
	sum->cgroup_misses += sign * losses->cgroup_misses;
	sum->throttles += sign * losses->throttles;
	sum->table_misses += sign * losses->table_misses;
}
