// SPDX-License-Identifier: Apache-2.0
#include "export/exporter.h"

#include <malloc.h>

#include "base/thread.h"
#include "export/scraper.h"
#include "symbolize/stripped.h"
#include "symbolize/symbolize.h"

#define QUEUE_BEHIND 4
#define QUEUE_MAX 8
#define SERVICE_MEMORY_NS (600 * NS_PER_SEC)
#define SERVICES_MAX 1000

struct exporter {
	struct dispatcher *dispatcher;
	struct config *first_config; /* owns the strings in @debug_directories */
	pthread_t thread;
	struct scraper *scraper; /* only the export thread uses it */
	struct history history;

	pthread_mutex_t symbolizer; /* guards the next four, and names cached in file tables */
	struct pool *pool;
	text_list debug_directories; /* the config's, and debuginfod's cache */
	struct debuginfod *debuginfod; /* or NULL */
	struct config *debuginfod_config; /* the config that @debuginfod was made from */

	struct monitor monitor; /* guards the rest */
	struct config *config;
	VEC(struct interval *) queue;
	bool stopping, warned_of_services;
	struct sample_stats totals;
	uint64_t intervals, dropped_intervals;
	double samples_per_second;
	json_t *scrapes;
	json_t *services; /* from a service's name to when it last had samples */
};

/* A reload makes a new debuginfod client, which asks again for the files that a server lacked. */
static void use_servers(struct exporter *exporter, struct config *config,
			const struct interval *interval, const struct symbolizer *symbolizer)
{
	if (config != exporter->debuginfod_config) {
		debuginfod_free(exporter->debuginfod);
		config_release(exporter->debuginfod_config);
		exporter->debuginfod_config = config_hold(config);
		exporter->debuginfod = debuginfod_new(&config->debuginfod);
	}
	if (exporter->debuginfod)
		stripped_fetch(exporter->debuginfod, interval, symbolizer);
}

static struct profile *symbolize(struct exporter *exporter, const struct interval *interval,
				 bool with_threads, bool with_lines)
{
	struct symbolizer symbolizer = { .pool = exporter->pool, .with_threads = with_threads };
	struct profile *profile;
	struct config *config;

	pthread_mutex_lock(&exporter->symbolizer);
	monitor_enter(&exporter->monitor);
	if (with_lines && exporter->config->with_lines && !exporter->stopping &&
	    exporter->queue.len < 2)
		symbolizer.lines = LINES_WHEN_DUE;
	config = config_hold(exporter->config);
	monitor_leave(&exporter->monitor);
	symbolizer.lock_functions = &config->lock_functions;
	symbolizer.idle_functions = &config->idle_functions;
	use_servers(exporter, config, interval, &symbolizer);
	profile = symbolize_interval(interval, &symbolizer);
	config_release(config);
	pool_rest(exporter->pool);
	pthread_mutex_unlock(&exporter->symbolizer);
	return profile;
}

struct profile *exporter_symbolize(struct exporter *exporter, const struct interval *interval,
				   bool with_threads)
{
	return symbolize(exporter, interval, with_threads, true);
}

struct profile *exporter_symbolize_quickly(struct exporter *exporter,
					   const struct interval *interval)
{
	return symbolize(exporter, interval, true, false);
}

static void note_service(json_t *services, const packed_pairs *labels, json_int_t now)
{
	const char *name = packed_get(labels, PROFILE_LABEL_SERVICE);

	if (json_object_size(services) < SERVICES_MAX && !json_object_get(services, name))
		json_object_set_new(services, name, json_integer(now));
}

static void note_services(struct exporter *exporter, const struct interval *interval)
{
	json_int_t now = (json_int_t)now_ns();
	json_t *services = json_object(), *seen;
	const char *name;

	vec_for_each(scrape, &interval->scrapes)
		note_service(services, &scrape->labels, now);
	for (; interval; interval = interval->next) {
		for (uint32_t i = 0; i < interval->owners.count; i++) {
			uint32_t labels = interval_owner(interval, i)->labels;

			note_service(services, &interval->label_sets.at[labels]->packed, now);
		}
	}
	monitor_enter(&exporter->monitor);
	json_object_foreach(exporter->services, name, seen) {
		if (now - json_integer_value(seen) < (json_int_t)SERVICE_MEMORY_NS &&
		    json_object_size(services) < SERVICES_MAX && !json_object_get(services, name))
			json_object_set(services, name, seen);
	}
	if (json_object_size(services) == SERVICES_MAX && exporter->config->listen.address &&
	    !exporter->warned_of_services) {
		log_warning(
			"/targets lists only %d services (push to a sink, or drop some by a rule)",
			SERVICES_MAX);
		exporter->warned_of_services = true;
	}
	json_decref(exporter->services);
	exporter->services = services;
	monitor_leave(&exporter->monitor);
}

/* A CPU profile is stored even if it is empty, and another type only if it has samples or notes. */
static struct profile *make_profile(struct exporter *exporter, struct interval *first,
				    enum profile_type type, bool with_history)
{
	const struct interval *interval = interval_of(first, type);
	struct profile *profile =
		interval ? exporter_symbolize(exporter, interval, true) : profile_new_of(type, 1);

	profile_set_time(profile, (int64_t)first->start_ns, (int64_t)first->duration_ns);
	scraper_add_results(exporter->scraper, type, profile);
	if (type != TYPE_CPU && with_history)
		history_add(&exporter->history, type, profile_message(profile));
	if (type == TYPE_CPU || profile_compact(profile)->samples.len ||
	    (interval && interval->notes.len))
		return profile;
	profile_free(profile);
	return NULL;
}

static void export(struct exporter *exporter, struct interval *interval)
{
	struct profile *profiles[TYPE_COUNT] = { 0 };
	struct sample_stats stats = { 0 };
	uint64_t duration_ns = interval->duration_ns;
	bool with_history;

	monitor_enter(&exporter->monitor);
	with_history = exporter->config->listen.address;
	monitor_leave(&exporter->monitor);
	scraper_run(exporter->scraper, interval);
	note_services(exporter, interval);
	for_each_type(type)
		profiles[type] = make_profile(exporter, interval, type, with_history);
	stats_add_all(&stats, interval);
	interval_free(interval);
	for_each_type(type) {
		if (profiles[type])
			dispatcher_add(exporter->dispatcher, profiles[type]);
	}
	monitor_enter(&exporter->monitor);
	stats_add(&exporter->totals, &stats);
	exporter->intervals++;
	exporter->samples_per_second =
		(double)stats.samples * NS_PER_SEC / (double)MAX(duration_ns, 1);
	json_decref(exporter->scrapes);
	exporter->scrapes = scraper_status(exporter->scraper);
	monitor_leave(&exporter->monitor);
	malloc_trim(0);
}

static void *run(void *context)
{
	struct exporter *exporter = context;

	monitor_enter(&exporter->monitor);
	while (exporter->queue.len || !exporter->stopping) {
		struct interval *interval;

		if (!exporter->queue.len) {
			monitor_wait(&exporter->monitor, NEVER);
			continue;
		}
		interval = exporter->queue.at[0];
		vec_remove(&exporter->queue, 0);
		monitor_leave(&exporter->monitor);
		export(exporter, interval);
		monitor_enter(&exporter->monitor);
	}
	monitor_leave(&exporter->monitor);
	return NULL;
}

struct exporter *exporter_start(struct config *config, struct dispatcher *dispatcher)
{
	struct exporter *exporter = xzalloc(sizeof(*exporter));

	exporter->dispatcher = dispatcher;
	exporter->first_config = config_hold(config);
	exporter->scraper = scraper_new();
	exporter->scrapes = json_array();
	history_init(&exporter->history);
	vec_append(&exporter->debug_directories, config->debug_directories.at,
		   config->debug_directories.len);
	vec_push(&exporter->debug_directories, config->debuginfod.cache);
	exporter->pool = pool_new(&exporter->debug_directories);
	exporter->services = json_object();
	pthread_mutex_init(&exporter->symbolizer, NULL);
	monitor_init(&exporter->monitor);
	exporter_configure(exporter, config);
	exporter->thread = thread_start("pyroprof-export", run, exporter);
	return exporter;
}

void exporter_configure(struct exporter *exporter, struct config *config)
{
	monitor_enter(&exporter->monitor);
	config_release(exporter->config);
	exporter->config = config_hold(config);
	monitor_leave(&exporter->monitor);
}

void exporter_stop(struct exporter *exporter)
{
	monitor_enter(&exporter->monitor);
	exporter->stopping = true;
	monitor_publish(&exporter->monitor);
	pthread_join(exporter->thread, NULL);
	pool_free(exporter->pool);
	debuginfod_free(exporter->debuginfod);
	vec_free(&exporter->debug_directories);
	config_release(exporter->debuginfod_config);
	config_release(exporter->first_config);
	config_release(exporter->config);
	scraper_free(exporter->scraper);
	history_free(&exporter->history);
	json_decref(exporter->scrapes);
	json_decref(exporter->services);
	vec_free(&exporter->queue);
	free(exporter);
}

bool exporter_is_behind(struct exporter *exporter)
{
	bool behind;

	monitor_enter(&exporter->monitor);
	behind = exporter->queue.len >= QUEUE_BEHIND;
	monitor_leave(&exporter->monitor);
	return behind;
}

void exporter_submit(struct exporter *exporter, struct interval *interval)
{
	bool full;

	monitor_enter(&exporter->monitor);
	full = exporter->queue.len >= QUEUE_MAX;
	exporter->dropped_intervals += full;
	if (!full)
		vec_push(&exporter->queue, interval);
	monitor_publish(&exporter->monitor);
	if (full) {
		log_warning(
			"an interval is dropped, as those before it are still not stored (check the state directory's disk)");
		interval_free(interval);
	}
}

static json_t *by_cause(const uint64_t *counts, const char *const *names, size_t size)
{
	json_t *object = json_object();

	for (size_t i = 0; i < size; i++) {
		if (names[i])
			json_object_set_new(object, names[i], json_integer((json_int_t)counts[i]));
	}
	return object;
}

void exporter_status(struct exporter *exporter, json_t *status)
{
	const struct sample_stats *totals = &exporter->totals;
	json_t *ours;

	monitor_enter(&exporter->monitor);
	ours = json_pack(
		"{sI sI sI sf sI so so sI sI sI sI sI sI sI so}", "intervals",
		(json_int_t)exporter->intervals, "dropped_intervals",
		(json_int_t)exporter->dropped_intervals, "samples", (json_int_t)totals->samples,
		"samples_per_second", exporter->samples_per_second, "whole_stacks",
		(json_int_t)totals->ends[END_ROOT], "cut_stacks",
		by_cause(totals->ends, walk_end_names, END_COUNT), "lost_samples",
		by_cause(totals->losses.samples, loss_names, LOSS_CAUSES), "cpu_failures",
		(json_int_t)totals->losses.cpu_failures, "throttles",
		(json_int_t)totals->losses.throttles, "cgroup_misses",
		(json_int_t)totals->losses.cgroup_misses, "folded_samples",
		(json_int_t)totals->overflowed, "unnamed_samples", (json_int_t)totals->unnamed,
		"table_misses", (json_int_t)totals->losses.table_misses, "detached_heaps",
		(json_int_t)totals->detached_heaps, "scrapes", json_deep_copy(exporter->scrapes));
	json_object_set_new(ours, "stopped_events",
			    json_integer((json_int_t)totals->stopped_events));
	json_object_set_new(ours, "stalled_seconds",
			    json_integer((json_int_t)(totals->stalled_ns / NS_PER_SEC)));
	monitor_leave(&exporter->monitor);
	json_object_update(status, ours);
	json_decref(ours);
}

json_t *exporter_services(struct exporter *exporter)
{
	json_t *names = json_array(), *seen;
	const char *name;

	monitor_enter(&exporter->monitor);
	json_object_foreach(exporter->services, name, seen)
		json_array_append_new(names, json_string(name));
	monitor_leave(&exporter->monitor);
	return names;
}

struct history *exporter_history(struct exporter *exporter)
{
	return &exporter->history;
}
