// SPDX-License-Identifier: Apache-2.0
/* The two main loops, for the screen and for batch mode, and the signals that they answer. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "top/viewer.h"

#define POLL_MS 500
#define LOG_KEPT_MAX (16 * KIB)
#define LOG_PREFIX "pyroprof: "

struct loop {
	struct viewer *viewer;
	int signals;
	uint64_t ends_at;
	bool is_done, has_changed;
	uint64_t unprinted_ns; /* in batch mode, the time that has come since the last tables */

	/* While the screen is up, the log goes into a pipe, and is printed afterwards. */
	int log, standard_error;
	VEC(char) kept_log;
};

/* A signal that we were told to ignore, as by nohup, stays ignored. */
static sigset_t answered_signals(void)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP, SIGWINCH, SIGTSTP, SIGCONT };
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		struct sigaction action;

		if (!sigaction(numbers[i], NULL, &action) && action.sa_handler != SIG_IGN)
			sigaddset(&set, numbers[i]);
	}
	return set;
}

void viewer_block_signals(void)
{
	const sigset_t set = answered_signals();

	sigprocmask(SIG_BLOCK, &set, NULL);
}

static struct loop loop_begin(struct viewer *viewer)
{
	const sigset_t set = answered_signals();

	return (struct loop){ .viewer = viewer,
			      .signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK),
			      .ends_at = viewer->duration_ns ? now_ns() + viewer->duration_ns
							     : UINT64_MAX,
			      .log = -1,
			      .standard_error = -1 };
}

/* After a stop, the shell has had the terminal, so it is set up again. */
static void read_signals(struct loop *loop)
{
	struct signalfd_siginfo info;

	while (read(loop->signals, &info, sizeof(info)) == sizeof(info)) {
		loop->has_changed = true;
		if (info.ssi_signo == SIGTSTP || info.ssi_signo == SIGCONT)
			terminal_release();
		else if (info.ssi_signo != SIGWINCH)
			loop->is_done = true;
		if (info.ssi_signo == SIGTSTP)
			raise(SIGSTOP);
	}
}

static void on_second(void *context, const struct feed_second *second)
{
	struct loop *loop = context;
	struct viewer *viewer = loop->viewer;

	recent_take(&viewer->recent, second, viewer->filter, &viewer->by, viewer->is_paused);
	viewer_refresh(viewer);
	loop->unprinted_ns += second->message->duration_nanos;
	loop->has_changed = true;
}

/* Waits for any event, and reads the signals and the feed. Returns the events of @input. */
static short loop_step(struct loop *loop, int input)
{
	struct feed *feed = loop->viewer->feed;
	struct pollfd fds[] = { { input, POLLIN, 0 },
				{ loop->signals, POLLIN, 0 },
				{ feed->fd, POLLIN, 0 },
				{ loop->log, POLLIN, 0 } };
	uint64_t left_ms = (loop->ends_at - MIN(loop->ends_at, now_ns())) / NS_PER_MS + 1;
	const struct feed before = *feed;

	poll(fds, ARRAY_SIZE(fds), (int)MIN(left_ms, POLL_MS));
	read_signals(loop);
	feed->read(feed, on_second, loop);
	loop->has_changed |=
		strcmp(before.problem.text, feed->problem.text) != 0 || before.types != feed->types;
	loop->is_done |= now_ns() >= loop->ends_at;
	return fds[0].revents;
}

static void divert_log(struct loop *loop)
{
	int ends[2];

	if (!isatty(STDERR_FILENO) || pipe2(ends, O_CLOEXEC | O_NONBLOCK))
		return;
	loop->log = ends[0];
	loop->standard_error = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
	dup2(ends[1], STDERR_FILENO);
	close(ends[1]);
}

/* Each message is one write, so a read that empties the pipe ends with a whole line. */
static void read_log(struct loop *loop)
{
	char text[64 * KIB];
	ssize_t size = loop->log < 0 ? 0 : read(loop->log, text, sizeof(text));
	const char *last;

	if (size <= 0)
		return;
	if (loop->kept_log.len < LOG_KEPT_MAX)
		vec_append(&loop->kept_log, text, size);
	text[size - 1] = '\0';
	last = strrchr(text, '\n') ? strrchr(text, '\n') + 1 : text;
	last += starts_with(last, LOG_PREFIX) ? strlen(LOG_PREFIX) : 0;
	snprintf(loop->viewer->warning, sizeof(loop->viewer->warning), "%.500s", last);
	loop->has_changed = true;
}

static void restore_log(struct loop *loop)
{
	read_log(loop);
	if (loop->standard_error >= 0)
		dup2(loop->standard_error, STDERR_FILENO);
	if (loop->kept_log.len)
		fwrite(loop->kept_log.at, 1, loop->kept_log.len, stderr);
	close_fd(&loop->standard_error);
	close_fd(&loop->log);
	vec_free(&loop->kept_log);
}

static void draw(struct viewer *viewer)
{
	line_list lines = { 0 };

	layout_screen(&lines, viewer, terminal_size());
	terminal_draw(&lines);
	lines_free(&lines);
}

static void read_keys(struct loop *loop)
{
	for (int key; !loop->is_done && (key = terminal_key()) != PRESS_NONE;) {
		loop->is_done = !viewer_press(loop->viewer, key);
		loop->has_changed = true;
	}
}

int viewer_run_screen(struct viewer *viewer)
{
	struct error error;
	struct loop loop;

	if (terminal_open(&error)) {
		log_error("%s", error.text);
		return EXIT_FAILURE;
	}
	loop = loop_begin(viewer);
	divert_log(&loop);
	for (loop.has_changed = true; !loop.is_done;) {
		short events;

		if (loop.has_changed)
			draw(viewer);
		loop.has_changed = false;
		events = loop_step(&loop, STDIN_FILENO);
		loop.is_done |= !!(events & (POLLHUP | POLLERR | POLLNVAL));
		if (events)
			read_keys(&loop);
		read_log(&loop);
	}
	terminal_close();
	restore_log(&loop);
	close_fd(&loop.signals);
	return EXIT_SUCCESS;
}

/* Prints what has come since the last tables, and forgets it. A gap makes it span more seconds. */
static int print_tables(struct loop *loop)
{
	struct viewer *viewer = loop->viewer;
	uint64_t window = viewer->query.window;
	line_list lines = { 0 };

	viewer->query.window = UINT32_MAX;
	viewer_refresh(viewer);
	viewer->query.window = window;
	layout_batch(&lines, viewer);
	vec_for_each(line, &lines) {
		line_trim(line);
		vec_for_each(glyph, &line->glyphs)
			printf("%lc", (wint_t)glyph->character);
		putchar('\n');
	}
	lines_free(&lines);
	recent_clear(&viewer->recent);
	loop->unprinted_ns = 0;
	if (!fflush(stdout))
		return EXIT_SUCCESS;
	log_error("cannot write to standard output: %m");
	return EXIT_FAILURE;
}

int viewer_run_batch(struct viewer *viewer)
{
	struct loop loop = loop_begin(viewer);
	const struct feed *feed = viewer->feed;
	struct error told = { "" };
	int status = EXIT_SUCCESS;
	uint64_t printed = 0;

	while (!loop.is_done && status == EXIT_SUCCESS) {
		loop_step(&loop, -1);
		if (feed->types && !(feed->types & TYPE_BIT(feed->type))) {
			log_error("%s", feed->problem.text);
			status = EXIT_FAILURE;
		} else if (*feed->problem.text && strcmp(told.text, feed->problem.text) != 0) {
			(feed->ended ? log_info : log_warning)("%s", feed->problem.text);
		}
		told = feed->problem;
		loop.is_done |= feed->ended;
		if (viewer->recent.shown &&
		    (loop.is_done || nearest_second(loop.unprinted_ns) >= viewer->query.window)) {
			status = print_tables(&loop) ?: status;
			loop.is_done |= ++printed == viewer->count;
		}
	}
	close_fd(&loop.signals);
	return status;
}
