// SPDX-License-Identifier: Apache-2.0
#include "lifecycle/lifecycle.h"

#include <inttypes.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/procfs.h"
#include "pull/listener.h"
#include "service/notify.h"
#include "service/status_socket.h"
#include "sink/sink.h"
#include "source/affinity.h"
#include "target/relabel_result.h"

#define FLUSH_NS (10 * NS_PER_SEC)

int lifecycle_check(const struct config *config, struct error *error)
{
	rule_warnings_log(&config->targeting, config->path);
	vec_for_each(sink, &config->sinks) {
		if (sink_check(*sink, error))
			return -1;
	}
	return config->listen.address ? listener_check(&config->listen, error) : 0;
}

static struct source_config sampling_of(const struct config *config,
					const struct source_config *target)
{
	struct source_config sampling = config_sampling(config);

	sampling.scope = target->scope;
	sampling.pid = target->pid;
	sampling.cgroup_path = target->cgroup_path;
	sampling.cgroup_fd = target->cgroup_fd;
	return sampling;
}

/* Follows a start or a reload, either of which may have changed the CPUs that are left out. */
static void note_cpus(struct service *service, const struct source_config *sampling)
{
	char *list = cpus_format_present(&sampling->left_out);
	struct placement placement = { 0 };

	affinity_avoid(&service->affinity, &sampling->left_out, true);
	if (list)
		log_info("CPUs left out: %s (the key cpus, or --cpus, chooses them)", list);
	placement_warn(&placement, sampling);
	placement_free(&placement);
	pthread_mutex_lock(&service->lock);
	free(service->cpus_left_out);
	service->cpus_left_out = list;
	pthread_mutex_unlock(&service->lock);
}

static void announce(struct service *service, const struct config *config)
{
	log_info("sampling at %g Hz from the %s source, in intervals of %g s; state is in %s",
		 (double)config->frequency, sampler_state(service->sampler).source,
		 (double)config->interval_ns / NS_PER_SEC, config->state_directory);
	vec_for_each(sink, &config->sinks)
		log_info("sink %s: %s", (*sink)->name, (*sink)->target);
}

/* Takes over the reference to @config. stop() must follow even if this fails. */
static int start(struct service *service, struct config *config, const struct source_config *target,
		 struct error *error)
{
	const struct source_config sampling = sampling_of(config, target);

	*service = (struct service){ .config = config, .started_at = now_ns() };
	affinity_avoid(&service->affinity, &sampling.left_out, false);
	pthread_mutex_init(&service->lock, NULL);
	service->dispatcher = dispatcher_open(config, error);
	if (!service->dispatcher || lifecycle_check(config, error) ||
	    listener_prepare(service, &config->listen, NULL, &service->listener, error))
		return -1;
	service->exporter = exporter_start(config, service->dispatcher);
	service->sampler = sampler_start(config, &sampling, service->exporter, error);
	if (!service->sampler)
		return -1;
	note_cpus(service, &sampling);
	listener_admit(service->listener);
	announce(service, config);
	return 0;
}

static int check_fixed(const struct config *old, const struct config *new, struct error *error)
{
	bool same = old->debug_directories.len == new->debug_directories.len;

	for (size_t i = 0; same && i < old->debug_directories.len; i++)
		same = !strcmp(old->debug_directories.at[i], new->debug_directories.at[i]);
	if (same && !strcmp(old->state_directory, new->state_directory))
		return 0;
	return fail(error, "%s has changed, which takes a restart",
		    same ? "state_dir" : "debug_dirs");
}

/* Every step that can fail comes before the first that cannot be undone. */
static int apply(struct service *service, struct config *config, const struct source_config *target,
		 struct error *error)
{
	const struct source_config sampling = sampling_of(config, target);
	struct listener *old = service->listener, *listener;
	struct config *old_config = service->config;

	if (check_fixed(old_config, config, error) || lifecycle_check(config, error) ||
	    dispatcher_prepare(service->dispatcher, config, error) ||
	    listener_prepare(service, &config->listen, old, &listener, error))
		return -1;
	if (sampler_configure(service->sampler, config, &sampling, error)) {
		listener_stop(listener == old ? NULL : listener);
		return -1;
	}
	note_cpus(service, &sampling);
	exporter_configure(service->exporter, config);
	dispatcher_configure(service->dispatcher, config);
	/* Stop the old listener first, so that neither ever answers with the other's token. */
	listener_stop(listener == old ? NULL : old);
	pthread_mutex_lock(&service->lock);
	service->config = config_hold(config);
	pthread_mutex_unlock(&service->lock);
	config_release(old_config);
	service->listener = listener;
	listener_admit(listener);
	return 0;
}

/* If anything is wrong with the new config, this logs it and keeps the old one. */
static void reload(struct service *service, const struct config_source *source,
		   const struct source_config *target)
{
	struct error error;
	bool bad_flag;
	struct config *config = config_load(source, &bad_flag, &error);
	bool failed = !config || apply(service, config, target, &error);

	pthread_mutex_lock(&service->lock);
	service->reloads += !failed;
	service->failed_reloads += failed;
	service->reload_error = failed ? error : (struct error){ "" };
	pthread_mutex_unlock(&service->lock);
	if (failed) {
		log_error("cannot reload: %s; the old config stays in force", error.text);
	} else {
		log_info("reloaded the config");
		announce(service, config);
	}
	config_release(config);
}

/* Stores the last interval, and gives the sinks a few seconds to deliver it. */
static void stop(struct service *service)
{
	listener_stop(service->listener);
	if (service->sampler)
		sampler_stop(service->sampler);
	if (service->exporter)
		exporter_stop(service->exporter);
	if (service->dispatcher)
		dispatcher_close(service->dispatcher, now_ns() + (service->sampler ? FLUSH_NS : 0));
	config_release(service->config);
	free(service->cpus_left_out);
}

struct main_loop {
	const struct config_source *source;
	const struct source_config *target;
	struct service service;
};

/* Must run before any thread starts, so that every thread has these signals blocked. */
static int open_signals(void)
{
	sigset_t set;

	signal(SIGXFSZ, SIG_IGN);
	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	sigaddset(&set, SIGHUP);
	sigprocmask(SIG_BLOCK, &set, NULL);
	return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

/* Reloads on SIGHUP. Returns true on a signal to stop. */
static bool read_signals(struct main_loop *loop, int signals)
{
	struct signalfd_siginfo info;

	while (read(signals, &info, sizeof(info)) == sizeof(info)) {
		if (info.ssi_signo != SIGHUP)
			return true;
		notify("RELOADING=1\nMONOTONIC_USEC=%" PRIu64, now_ns() / 1000);
		reload(&loop->service, loop->source, loop->target);
		notify("READY=1");
	}
	return false;
}

static bool target_ended(const struct main_loop *loop)
{
	struct procfs_stat stat;

	return loop->target->pid && (!procfs_stat(loop->target->pid, &stat) || stat.ended);
}

static void list_targets(struct collector *collector, void *list)
{
	*(json_t **)list = collector_targets(collector);
}

static int open_socket(const char *state_directory, const char *name)
{
	struct error error;
	int socket = status_socket_listen(state_directory, name, &error);

	if (socket < 0)
		log_warning("%s; pyroprof status will not work", error.text);
	return socket;
}

/* systemd's watchdog is fed only while the drain thread is alive. A stuck sink does not stop it. */
static void serve(struct main_loop *loop, int signals, const char *state_directory)
{
	struct pollfd fds[] = {
		{ signals, POLLIN, 0 },
		{ open_socket(state_directory, SOCKET_STATUS), POLLIN, 0 },
		{ open_socket(state_directory, SOCKET_TARGETS), POLLIN, 0 },
	};
	uint64_t watchdog = notify_watchdog_ns(), fed_at = 0;
	uint64_t longest_ms = loop->target->pid ? 1000 : INT_MAX;
	int pause_ms = (int)MIN(watchdog ? watchdog / 4 / NS_PER_MS + 1 : INT_MAX, longest_ms);
	json_t *targets;

	notify("READY=1\nSTATUS=Sampling from the %s source",
	       sampler_state(loop->service.sampler).source);
	while (!target_ended(loop)) {
		poll(fds, ARRAY_SIZE(fds), pause_ms);
		if (fds[0].revents && read_signals(loop, signals))
			break;
		if (fds[1].revents)
			status_socket_answer(fds[1].fd, service_status(&loop->service));
		if (fds[2].revents) {
			sampler_call(loop->service.sampler, list_targets, &targets);
			status_socket_answer(fds[2].fd, targets);
		}
		if (watchdog && now_ns() - fed_at >= watchdog / 4 &&
		    sampler_state(loop->service.sampler).silence_ns < watchdog / 2) {
			notify("WATCHDOG=1");
			fed_at = now_ns();
		}
	}
	notify("STOPPING=1");
	close_fd(&fds[1].fd);
	close_fd(&fds[2].fd);
}

int lifecycle_run(struct config *config, const struct config_source *source,
		  const struct source_config *target)
{
	struct main_loop loop = { .source = source, .target = target };
	int signals = open_signals(), result;
	struct error error;

	/* Each arena keeps its own free memory, and few of the threads ever run at once. */
	mallopt(M_ARENA_MAX, 2);
	collector_prepare_process();
	result = start(&loop.service, config, target, &error);
	if (result)
		log_error("%s", error.text);
	else
		serve(&loop, signals, config->state_directory);
	stop(&loop.service);
	close_fd(&signals);
	return result ? EXIT_FAILURE : EXIT_SUCCESS;
}
