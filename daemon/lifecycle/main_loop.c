// SPDX-License-Identifier: Apache-2.0
#include "lifecycle/main_loop.h"

#include <inttypes.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/procfs.h"
#include "lifecycle/lifecycle.h"
#include "service/live.h"
#include "service/notify.h"
#include "service/status_socket.h"

struct main_loop {
	const struct config_source *source;
	const struct source_config *target;
	struct config_watch watch;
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

static void reload(struct main_loop *loop)
{
	notify("RELOADING=1\nMONOTONIC_USEC=%" PRIu64, now_ns() / 1000);
	lifecycle_reload(&loop->service, loop->source, loop->target);
	notify("READY=1");
}

/* Reloads on SIGHUP. Returns true on a signal to stop. */
static bool read_signals(struct main_loop *loop, int signals)
{
	struct signalfd_siginfo info;

	while (read(signals, &info, sizeof(info)) == sizeof(info)) {
		if (info.ssi_signo != SIGHUP)
			return true;
		reload(loop);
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

static int open_socket(const char *state_directory, const char *name, const char *command)
{
	struct error error;
	int socket = status_socket_listen(state_directory, name, &error);

	if (socket < 0)
		log_warning("%s; pyroprof %s will not work", error.text, command);
	return socket;
}

/* systemd's watchdog is fed only while the drain thread is alive. A stuck sink does not stop it. */
static void serve(struct main_loop *loop, int signals, const char *state_directory)
{
	struct pollfd fds[] = {
		{ signals, POLLIN, 0 },
		{ open_socket(state_directory, SOCKET_STATUS, "status"), POLLIN, 0 },
		{ open_socket(state_directory, SOCKET_TARGETS, "status"), POLLIN, 0 },
	};
	struct live *live =
		live_start(&loop->service, open_socket(state_directory, SOCKET_LIVE, "top"));
	uint64_t watchdog = notify_watchdog_ns(), fed_at = 0;
	uint64_t longest_ms =
		loop->target->pid || loop->watch.path ? CONFIG_WATCH_PERIOD_MS : INT_MAX;
	int pause_ms = (int)MIN(watchdog ? watchdog / 4 / NS_PER_MS + 1 : INT_MAX, longest_ms);
	json_t *targets;

	notify("READY=1\nSTATUS=Sampling from the %s source",
	       sampler_state(loop->service.sampler).source);
	while (!target_ended(loop)) {
		poll(fds, ARRAY_SIZE(fds), pause_ms);
		if (fds[0].revents && read_signals(loop, signals))
			break;
		if (config_watch_changed(&loop->watch))
			reload(loop);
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
	live_stop(live);
	close_fd(&fds[1].fd);
	close_fd(&fds[2].fd);
}

int main_loop_run(struct config *config, const struct config_source *source,
		  const struct source_config *target, struct config_watch watch)
{
	struct main_loop loop = { .source = source, .target = target, .watch = watch };
	int signals = open_signals(), result;
	struct error error;

	/* malloc_trim() leaves the free top of any other arena, which can reach 64 MiB. */
	mallopt(M_ARENA_MAX, 1);
	/* A thread's stack could take a huge page, and khugepaged would refill what was trimmed. */
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	collector_prepare_process();
	result = lifecycle_start(&loop.service, config, target, &error);
	if (result)
		log_error("%s", error.text);
	else
		serve(&loop, signals, config->state_directory);
	lifecycle_stop(&loop.service);
	close_fd(&signals);
	return result ? EXIT_FAILURE : EXIT_SUCCESS;
}
