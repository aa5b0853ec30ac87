// SPDX-License-Identifier: Apache-2.0
#include "export/dispatcher.h"

#include <inttypes.h>

#include "base/text.h"
#include "export/cursor.h"
#include "export/sink_worker.h"

#define ABORT_NS (2 * NS_PER_SEC)
#define STALLED_AFTER_NS (5 * NS_PER_SEC)

struct dispatcher {
	struct delivery delivery;
	VEC(struct sink_worker *) workers; /* one whose sink was removed idles until it is reused */
};

struct dispatcher *dispatcher_open(struct config *config, struct error *error)
{
	struct dispatcher *dispatcher = xzalloc(sizeof(*dispatcher));
	struct monitor *monitor = &dispatcher->delivery.spool.monitor;

	if (spool_open(&dispatcher->delivery.spool, config->state_directory, error)) {
		free(dispatcher);
		return NULL;
	}
	dispatcher->delivery.had_cursors = cursor_any(&dispatcher->delivery.spool.store);
	if (dispatcher_prepare(dispatcher, config, error)) {
		dispatcher_close(dispatcher, 0);
		return NULL;
	}
	dispatcher_configure(dispatcher, config);
	monitor_enter(monitor);
	vec_for_each(worker, &dispatcher->workers) {
		while (!sink_worker_is_configured(*worker))
			monitor_wait(monitor, NEVER);
	}
	dispatcher->delivery.had_cursors = true;
	monitor_leave(monitor);
	return dispatcher;
}

int dispatcher_prepare(struct dispatcher *dispatcher, const struct config *config,
		       struct error *error)
{
	bool ready = true;

	monitor_enter(&dispatcher->delivery.spool.monitor);
	while (ready && dispatcher->workers.len < config->sinks.len) {
		struct sink_worker *worker = sink_worker_start(&dispatcher->delivery);

		ready = worker;
		if (ready)
			vec_push(&dispatcher->workers, worker);
	}
	monitor_leave(&dispatcher->delivery.spool.monitor);
	return ready ? 0
		     : fail(error,
			    "no thread can be had for a sink (raise the limit on tasks or memory)");
}

/* The ways to match a worker with a sink of a new config, from the best to the worst. */
enum sink_match {
	MATCH_NAME,
	MATCH_DESTINATION,
	MATCH_ANY,
};

static bool matches(const struct sink_worker *worker, const struct sink_config *new,
		    enum sink_match match)
{
	const struct sink_config *old = sink_worker_last_sink(worker);

	if (!old || match == MATCH_ANY)
		return match == MATCH_ANY;
	if (match == MATCH_NAME)
		return !strcmp(old->name, new->name);
	return !strcmp(old->destination, new->destination) &&
	       !strcmp(old->tenant ?: "", new->tenant ?: "") &&
	       !strcmp(old->username ?: "", new->username ?: "");
}

/* A renamed sink keeps its worker, so that two workers never have the same cursor open. */
void dispatcher_configure(struct dispatcher *dispatcher, struct config *config)
{
	struct spool *spool = &dispatcher->delivery.spool;
	struct sink_worker **workers = dispatcher->workers.at;
	size_t count = dispatcher->workers.len;
	VEC(const struct sink_config *) left = { 0 };
	bool *taken = xzalloc(count + 1);

	vec_append(&left, config->sinks.at, config->sinks.len);
	monitor_enter(&spool->monitor);
	spool->quota = config->spool.max_size;
	spool->keep_ns = config->spool.keep_ns;
	for (enum sink_match match = MATCH_NAME; match <= MATCH_ANY; match++) {
		for (size_t i = 0; i < count; i++) {
			if (!taken[i] && match == MATCH_ANY)
				sink_worker_configure(workers[i], NULL, NULL);
			for (size_t j = 0; !taken[i] && j < left.len; j++) {
				taken[i] = matches(workers[i], left.at[j], match);
				if (!taken[i])
					continue;
				sink_worker_configure(workers[i], config, left.at[j]);
				vec_remove(&left, j);
			}
		}
	}
	monitor_publish(&spool->monitor);
	vec_free(&left);
	free(taken);
}

void dispatcher_add(struct dispatcher *dispatcher, struct profile *profile)
{
	struct spool *spool = &dispatcher->delivery.spool;
	struct batch *batch = batch_new(profile);
	struct stored file;

	monitor_enter(&spool->monitor);
	file = store_next_file(&spool->store, batch->tables, batch->type);
	batch->path = store_path(&spool->store, &file);
	vec_for_each(worker, &dispatcher->workers)
		sink_worker_offer(*worker, file.sequence, batch);
	monitor_leave(&spool->monitor);
	spool_add(spool, file, batch->profile);
	batch_release(batch);
}

void dispatcher_status(struct dispatcher *dispatcher, json_t *status)
{
	struct spool *spool = &dispatcher->delivery.spool;
	json_t *sinks = json_array();
	struct error problem;

	monitor_enter(&spool->monitor);
	problem = spool->problem;
	if (spool->writing_since && now_ns() - spool->writing_since > STALLED_AFTER_NS)
		fail(&problem, "its disk has not answered for %" PRIu64 " s",
		     (uint64_t)((now_ns() - spool->writing_since) / NS_PER_SEC));
	json_object_set_new(
		status, "spool",
		json_pack("{so sI sI sI sI sI sI so}", "path", text_json(spool->store.path),
			  "bytes", (json_int_t)spool->store.size, "refused_bytes",
			  (json_int_t)spool->refused_size, "quota_bytes", (json_int_t)spool->quota,
			  "intervals", (json_int_t)spool->store.files.len, "seconds",
			  (json_int_t)spool->store.duration / 1000, "unwritten_intervals",
			  (json_int_t)spool->unwritten.len, "error", text_json(problem.text)));
	vec_for_each(worker, &dispatcher->workers) {
		json_t *sink = sink_worker_status(*worker);

		if (sink)
			json_array_append_new(sinks, sink);
	}
	monitor_leave(&spool->monitor);
	json_object_set_new(status, "sinks", sinks);
}

static bool any_is_working(struct dispatcher *dispatcher)
{
	vec_for_each(worker, &dispatcher->workers) {
		if (sink_worker_is_working(*worker))
			return true;
	}
	return false;
}

void dispatcher_close(struct dispatcher *dispatcher, uint64_t deadline)
{
	bool stuck = false;

	monitor_enter(&dispatcher->delivery.spool.monitor);
	vec_for_each(worker, &dispatcher->workers)
		sink_worker_retry_now(*worker);
	pthread_cond_broadcast(&dispatcher->delivery.spool.monitor.changed);
	while (any_is_working(dispatcher) &&
	       monitor_wait(&dispatcher->delivery.spool.monitor, deadline))
		;
	if (dispatcher->delivery.spool.unwritten.len)
		log_warning("%zu intervals never reached the spool: %s",
			    dispatcher->delivery.spool.unwritten.len,
			    dispatcher->delivery.spool.problem.text);
	__atomic_store_n(&dispatcher->delivery.closing, true, __ATOMIC_RELAXED);
	monitor_publish(&dispatcher->delivery.spool.monitor);
	deadline = now_ns() + ABORT_NS;
	vec_for_each(worker, &dispatcher->workers)
		stuck |= !sink_worker_free(*worker, deadline);
	/* A worker that is stuck, as on a dead mount, still uses the dispatcher, so leak it. */
	if (stuck)
		return;
	spool_close(&dispatcher->delivery.spool);
	vec_free(&dispatcher->workers);
	free(dispatcher);
}
