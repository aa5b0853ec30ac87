// SPDX-License-Identifier: Apache-2.0
/*
 * The feed that samples by itself. A drain thread fills each second and hands it to the main
 * thread, which names it. So a terminal that stands still loses no samples: the second only gets
 * longer.
 */
#include "top/feed.h"

#include <sys/eventfd.h>

#include "base/thread.h"
#include "service/live.h"
#include "source/backend.h"
#include "symbolize/symbolize.h"

#define LISTING_POLL_NS (5 * NS_PER_MS)
#define FIRST_POLL_NS (50 * NS_PER_MS)
#define FIRST_MAX_NS (10 * NS_PER_SEC)

struct own_sampler {
	struct feed feed;
	const struct config *config;
	struct pool *pool;
	pthread_t thread;
	int doorbell; /* wakes the drain thread */

	/* Private to the drain thread, once it runs. */
	struct collector *collector;
	struct source_config source;

	pthread_mutex_t lock; /* guards the rest */
	struct interval *ready;
	enum profile_type wanted;
	struct error problem; /* with the last change of type */
	bool stopping, target_ended;
};

/* Waits for the open waits, and for the kernel's names. Returns the time that the waits took. */
static uint64_t complete_second(struct collector *collector)
{
	uint64_t start = now_ns(), listed_at = start;

	collector_close_interval(collector);
	while ((collector_is_closing_interval(collector) ||
		collector_is_reading_kallsyms(collector)) &&
	       now_ns() - start < LIVE_LISTING_MAX_NS) {
		bool is_listing = collector_is_closing_interval(collector);

		collector_poll(collector, -1, LISTING_POLL_NS);
		listed_at = is_listing ? now_ns() : listed_at;
	}
	return listed_at - start;
}

static void hand_over(struct own_sampler *own, bool is_last)
{
	struct interval *interval = collector_take(own->collector);

	pthread_mutex_lock(&own->lock);
	own->ready = interval;
	own->target_ended = is_last;
	pthread_mutex_unlock(&own->lock);
	eventfd_write(own->feed.fd, 1);
}

static void switch_type(struct own_sampler *own, enum profile_type type)
{
	struct error error = { "" };

	own->source.types = TYPE_BIT(type);
	interval_free(
		collector_switch(own->collector, &own->source, &own->config->targeting, &error));
	pthread_mutex_lock(&own->lock);
	if (own->wanted == type && !(collector_types(own->collector) & TYPE_BIT(type)))
		fail(&own->problem, "%s",
		     *error.text ? error.text : "this host cannot sample it (see why with record)");
	pthread_mutex_unlock(&own->lock);
}

static void *drain(void *context)
{
	struct own_sampler *own = context;
	uint64_t due = live_due(0), first_ends_by = now_ns() + FIRST_MAX_NS;

	for (bool is_last = false; !is_last;) {
		uint64_t now = now_ns();
		enum profile_type wanted;
		bool stopping, is_taken;

		if (collector_poll(own->collector, own->doorbell, due - MIN(due, now)))
			eventfd_read(own->doorbell, &(eventfd_t){ 0 });
		pthread_mutex_lock(&own->lock);
		wanted = own->wanted;
		stopping = own->stopping;
		is_taken = !own->ready;
		pthread_mutex_unlock(&own->lock);
		if (stopping)
			break;
		if (own->source.types != TYPE_BIT(wanted)) {
			switch_type(own, wanted);
			due = live_due(0);
		} else if (now_ns() >= due && now_ns() < first_ends_by &&
			   collector_has_deferred(own->collector)) {
			/* At first every file is unread, and its samples would swell a later
			 * second. */
			due = now_ns() + FIRST_POLL_NS;
		} else if (now_ns() >= due) {
			uint64_t listing_ns = is_taken ? complete_second(own->collector) : 0;

			is_last = is_taken && scope_has_ended(&own->source);
			if (is_taken)
				hand_over(own, is_last);
			first_ends_by = 0;
			due = live_due(listing_ns);
		}
	}
	return NULL;
}

static void name_second(struct own_sampler *own, const struct interval *interval,
			second_handler *handler, void *context)
{
	const struct symbolizer symbolizer = { .pool = own->pool,
					       .with_threads = true,
					       .lock_functions = &own->config->lock_functions,
					       .idle_functions = &own->config->idle_functions };
	struct profile *profile = symbolize_interval(interval, &symbolizer);

	pool_rest(own->pool);
	handler(context, &(struct feed_second){ profile_message(profile), interval->stats.samples,
						losses_total(&interval->stats.losses) });
	profile_free(profile);
}

static void own_read(struct feed *feed, second_handler *handler, void *context)
{
	struct own_sampler *own = (struct own_sampler *)feed;
	struct interval *first;

	eventfd_read(feed->fd, &(eventfd_t){ 0 });
	pthread_mutex_lock(&own->lock);
	first = own->ready;
	own->ready = NULL;
	feed->ended = own->target_ended;
	if (*own->problem.text)
		feed->problem = own->problem;
	pthread_mutex_unlock(&own->lock);
	if (interval_of(first, feed->type))
		name_second(own, interval_of(first, feed->type), handler, context);
	if (feed->ended)
		fail(&feed->problem, "the process has ended");
	interval_free(first);
}

static int check_type(const struct own_sampler *own, enum profile_type type, struct error *error)
{
	if (own->feed.types & TYPE_BIT(type))
		return 0;
	if (!strcmp(own->feed.source, perf_backend.name))
		return fail(error, "the perf source does not take %s (run: modprobe pyroprof)",
			    profile_types[type].name);
	return fail(error, "%s slows what it watches, so it needs -p, --name, --unit or --cgroup",
		    profile_types[type].name);
}

static void own_choose(struct feed *feed, enum profile_type type)
{
	struct own_sampler *own = (struct own_sampler *)feed;

	feed->type = type;
	*feed->problem.text = '\0';
	pthread_mutex_lock(&own->lock);
	*own->problem.text = '\0';
	own->wanted = check_type(own, type, &feed->problem) ? TYPE_CPU : type;
	pthread_mutex_unlock(&own->lock);
	eventfd_write(own->doorbell, 1);
}

static void own_close(struct feed *feed)
{
	struct own_sampler *own = (struct own_sampler *)feed;

	pthread_mutex_lock(&own->lock);
	own->stopping = true;
	pthread_mutex_unlock(&own->lock);
	eventfd_write(own->doorbell, 1);
	pthread_join(own->thread, NULL);
	interval_free(own->ready);
	collector_close(own->collector);
	pool_free(own->pool);
	close_fd(&own->doorbell);
	close_fd(&feed->fd);
	free(own);
}

static void describe(struct feed *feed, const struct source_config *source)
{
	struct procfs_stat stat = { 0 };
	char *what;

	if (source->scope == SCOPE_TREE) {
		procfs_stat(source->pid, &stat);
		what = source->more_pids.len ? xasprintf("%s (%zu processes)", stat.comm,
							 source->more_pids.len + 1)
					     : xasprintf("%s (process %d)", stat.comm, source->pid);
	} else if (source->scope == SCOPE_CGROUP) {
		what = xasprintf("cgroup %s", source->cgroup_path);
	} else {
		what = xasprintf("the host");
	}
	snprintf(feed->title, sizeof(feed->title), "sampling %s by itself", what);
	free(what);
}

struct feed *feed_sample(const struct config *config, const struct source_config *source,
			 enum profile_type type, struct error *error)
{
	struct own_sampler *own = xzalloc(sizeof(*own));
	struct feed *feed = &own->feed;

	own->config = config;
	own->source = *source;
	own->source.types = TYPE_BIT(TYPE_CPU);
	collector_prepare_process();
	affinity_avoid(&(struct affinity){ 0 }, &source->left_out, false);
	own->collector =
		collector_open(&own->source, &config->targeting, &config->debug_directories, error);
	if (!own->collector) {
		free(own);
		return NULL;
	}
	*feed = (struct feed){ .frequency = config->frequency,
			       .fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
			       .read = own_read,
			       .choose = own_choose,
			       .close = own_close };
	describe(feed, source);
	snprintf(feed->source, sizeof(feed->source), "%s", collector_peek(own->collector)->source);
	own->source.name = feed->source;
	feed->types = strcmp(feed->source, perf_backend.name) ? TYPES_SAMPLED
							      : perf_backend.types & TYPES_SAMPLED;
	feed->types |= event_list_types(&config->events, strcmp(feed->source, perf_backend.name)
								 ? ~0U
								 : perf_backend.event_kinds);
	if (source->scope == SCOPE_HOST)
		feed->types &= ~types_with_uprobes(source);
	own->pool = pool_new(&config->debug_directories);
	own->doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	pthread_mutex_init(&own->lock, NULL);
	own_choose(feed, type);
	own->thread = thread_start("pyroprof-drain", drain, own);
	return feed;
}
