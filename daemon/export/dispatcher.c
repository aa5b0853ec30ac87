// SPDX-License-Identifier: Apache-2.0
#include "export/dispatcher.h"

#include <inttypes.h>

#include "base/text.h"
#include "export/cursor.h"
#include "export/sink_worker.h"

#define ABORT_NS (2 * NS_PER_SEC)
#define STALLED_AFTER_NS (5 * NS_PER_SEC)

struct dispatcher {
	struct sink_shared shared;
	VEC(struct sink_worker *)
	workers; /* one whose sink was removed idles, until another is added */
};

static bool all_are_configured(const struct dispatcher *dispatcher)
{
	vec_for_each(worker, &dispatcher->workers) {
		if (!sink_worker_is_configured(*worker))
			return false;
	}
	return true;
}

struct dispatcher *dispatcher_open(struct config *config, struct error *error)
{
	struct dispatcher *dispatcher = xzalloc(sizeof(*dispatcher));
	struct monitor *monitor = &dispatcher->shared.spool.monitor;

	if (spool_open(&dispatcher->shared.spool, config->state_directory, error)) {
		free(dispatcher);
		return NULL;
	}
	dispatcher->shared.had_cursors = cursor_any(&dispatcher->shared.spool.store);
	if (dispatcher_prepare(dispatcher, config, error)) {
		dispatcher_close(dispatcher, 0);
		return NULL;
	}
	dispatcher_configure(dispatcher, config);
	monitor_enter(monitor);
	while (!all_are_configured(dispatcher))
		monitor_wait(monitor, NEVER);
	dispatcher->shared.had_cursors = true;
	monitor_leave(monitor);
	return dispatcher;
}

int dispatcher_prepare(struct dispatcher *dispatcher, const struct config *config,
		       struct error *error)
{
	struct sink_worker *worker;
	bool ready;

	monitor_enter(&dispatcher->shared.spool.monitor);
	while (dispatcher->workers.len < config->sinks.len &&
	       (worker = sink_worker_start(&dispatcher->shared)))
		vec_push(&dispatcher->workers, worker);
	ready = dispatcher->workers.len >= config->sinks.len;
	monitor_leave(&dispatcher->shared.spool.monitor);
	return ready ? 0
		     : fail(error,
			    "no thread can be had for a sink (raise the limit on tasks or memory)");
}

static bool has_same_name(const struct sink_config *old, const struct sink_config *new)
{
	return old && !strcmp(old->name, new->name);
}

static bool has_same_place(const struct sink_config *old, const struct sink_config *new)
{
	return old && !strcmp(old->destination, new->destination) &&
	       !strcmp(old->tenant ?: "", new->tenant ?: "") &&
	       !strcmp(old->username ?: "", new->username ?: "");
}

static bool is_any(const struct sink_config *old, const struct sink_config *new)
{
	(void)old, (void)new;
	return true;
}

/* A sink that is renamed keeps its courier, so that no two ever have one cursor. */
void dispatcher_configure(struct dispatcher *dispatcher, struct config *config)
{
	bool (*const matches[])(const struct sink_config *,
				const struct sink_config *) = { has_same_name, has_same_place,
								is_any };
	struct spool *spool = &dispatcher->shared.spool;
	struct sink_worker **workers = dispatcher->workers.at;
	size_t count = dispatcher->workers.len;
	VEC(const struct sink_config *) left = { 0 };
	bool *taken = xzalloc(count + 1);

	vec_append(&left, config->sinks.at, config->sinks.len);
	monitor_enter(&spool->monitor);
	spool->quota = config->spool.max_size;
	spool->keep_ns = config->spool.keep_ns;
	for (size_t pass = 0; pass < ARRAY_SIZE(matches); pass++) {
		for (size_t i = 0; i < count; i++) {
			if (!taken[i] && matches[pass] == is_any)
				sink_worker_configure(workers[i], NULL, NULL);
			for (size_t j = 0; !taken[i] && j < left.len; j++) {
				taken[i] = matches[pass](sink_worker_sink(workers[i]), left.at[j]);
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

void dispatcher_add(struct dispatcher *dispatcher, const Pprof__Profile *message)
{
	spool_add(&dispatcher->shared.spool, message);
}

void dispatcher_status(struct dispatcher *dispatcher, json_t *status)
{
	struct spool *spool = &dispatcher->shared.spool;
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
	vec_for_each(worker, &dispatcher->workers)
		json_array_append_new(sinks, sink_worker_status(*worker));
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
	struct sink_shared *shared = &dispatcher->shared;
	bool stuck = false;

	monitor_enter(&shared->spool.monitor);
	vec_for_each(worker, &dispatcher->workers)
		sink_worker_hurry(*worker);
	pthread_cond_broadcast(&shared->spool.monitor.changed);
	while (any_is_working(dispatcher) && monitor_wait(&shared->spool.monitor, deadline))
		;
	if (shared->spool.unwritten.len)
		log_warning("%zu intervals never reached the spool: %s",
			    shared->spool.unwritten.len, shared->spool.problem.text);
	__atomic_store_n(&shared->closing, true, __ATOMIC_RELAXED);
	monitor_publish(&shared->spool.monitor);
	deadline = now_ns() + ABORT_NS;
	vec_for_each(worker, &dispatcher->workers)
		stuck |= !sink_worker_free(*worker, deadline);
	/* One that is stuck, as on a dead mount, still has the depot. The process is ending. */
	if (stuck)
		return;
	spool_close(&shared->spool);
	vec_free(&dispatcher->workers);
	free(dispatcher);
}
