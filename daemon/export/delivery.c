// SPDX-License-Identifier: Apache-2.0
#include "export/delivery.h"

#include <sys/stat.h>

#include "base/text.h"
#include "export/courier.h"

#define REFUSED_SHARE 4 /* one part in this many of the quota is for refused profiles */
#define ABORT_NS (2 * NS_PER_SEC) /* libcurl looks for an abort once a second */

struct delivery {
	struct depot depot;
	VEC(struct courier *) couriers; /* one whose sink was removed stays, and idles */
};

struct delivery *delivery_open(struct config *config, struct error *error)
{
	struct delivery *delivery = xzalloc(sizeof(*delivery));
	char *path = xasprintf("%s/spool", config->state_directory);
	bool failed = make_directories(config->state_directory, S_IRWXU, error) ||
		      spool_open(&delivery->depot.spool, path, error);

	free(path);
	if (failed) {
		free(delivery);
		return NULL;
	}
	monitor_init(&delivery->depot.monitor);
	delivery->depot.state_directory = xasprintf("%s", config->state_directory);
	delivery_configure(delivery, config);
	return delivery;
}

static const struct sink_config *find_sink(const struct config *config, const char *name)
{
	vec_for_each(sink, &config->sinks) {
		if (!strcmp(sink->name, name))
			return sink;
	}
	return NULL;
}

void delivery_configure(struct delivery *delivery, struct config *config)
{
	struct depot *depot = &delivery->depot;
	uint64_t refused = config->spool.max_size / REFUSED_SHARE;

	monitor_enter(&depot->monitor);
	depot->spool.quota = config->spool.max_size - refused;
	depot->spool.keep_ns = config->spool.keep_ns;
	depot->refused_quota = refused / MAX(config->sinks.len, 1);
	vec_for_each(sink, &config->sinks) {
		bool known = false;

		vec_for_each(courier, &delivery->couriers)
			known |= !strcmp(courier_name(*courier), sink->name);
		if (!known)
			vec_push(&delivery->couriers, courier_start(depot, sink->name));
	}
	vec_for_each(courier, &delivery->couriers)
		courier_configure(*courier, config, find_sink(config, courier_name(*courier)));
	monitor_publish(&depot->monitor);
}

void delivery_add(struct delivery *delivery, const Pprof__Profile *message)
{
	monitor_enter(&delivery->depot.monitor);
	spool_add(&delivery->depot.spool, message);
	monitor_publish(&delivery->depot.monitor);
}

void delivery_status(struct delivery *delivery, json_t *status)
{
	const struct spool *spool = &delivery->depot.spool;
	json_t *sinks = json_array();

	monitor_enter(&delivery->depot.monitor);
	json_object_set_new(
		status, "spool",
		json_pack("{so sI sI sI sI sI so}", "path", text_json(spool->store.path), "bytes",
			  (json_int_t)spool->store.size, "quota_bytes", (json_int_t)spool->quota,
			  "intervals", (json_int_t)spool->store.files.len, "seconds",
			  (json_int_t)spool->store.duration / 1000, "unwritten_intervals",
			  (json_int_t)spool->unwritten.len, "error",
			  text_json(spool->problem.text)));
	vec_for_each(courier, &delivery->couriers)
		json_array_append_new(sinks, courier_status(*courier));
	monitor_leave(&delivery->depot.monitor);
	json_object_set_new(status, "sinks", sinks);
}

static bool any_is_working(struct delivery *delivery)
{
	vec_for_each(courier, &delivery->couriers) {
		if (courier_is_working(*courier))
			return true;
	}
	return false;
}

void delivery_close(struct delivery *delivery, uint64_t deadline)
{
	struct depot *depot = &delivery->depot;
	bool stuck = false;

	monitor_enter(&depot->monitor);
	vec_for_each(courier, &delivery->couriers)
		courier_hurry(*courier);
	pthread_cond_broadcast(&depot->monitor.changed);
	while (any_is_working(delivery) && monitor_wait(&depot->monitor, deadline))
		;
	if (depot->spool.unwritten.len)
		log_warning("%zu intervals never reached the spool: %s", depot->spool.unwritten.len,
			    depot->spool.problem.text);
	__atomic_store_n(&depot->closing, true, __ATOMIC_RELAXED);
	monitor_publish(&depot->monitor);
	deadline = now_ns() + ABORT_NS;
	vec_for_each(courier, &delivery->couriers)
		stuck |= !courier_free(*courier, deadline);
	/* One that is stuck, as on a dead mount, still has the depot. The process is ending. */
	if (stuck)
		return;
	spool_close(&depot->spool);
	vec_free(&delivery->couriers);
	free(depot->state_directory);
	free(delivery);
}
