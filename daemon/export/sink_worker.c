// SPDX-License-Identifier: Apache-2.0
#include "export/sink_worker.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/text.h"
#include "export/cursor.h"
#include "sink/sink.h"
#include "sink/slice_profile.h"

#define READ_ATTEMPTS 60
#define LOG_GAP_NS (300 * NS_PER_SEC)

enum log_topic {
	TOPIC_WARNING,
	TOPIC_REFUSAL,
	TOPIC_RETRY,
	TOPIC_COUNT
};

/* A batch that is still in memory since it was stored. */
struct fresh_batch {
	uint64_t sequence;
	struct batch *batch; /* held, or NULL */
};

/* Its thread holds the monitor except while it uses the disk or the network. */
struct sink_worker {
	struct delivery *delivery;
	pthread_t thread;

	/* Guarded by the monitor. */
	struct config *wanted_config;
	const struct sink_config *wanted; /* the assigned sink, or NULL to idle */
	uint64_t wanted_from; /* the first interval to send, if the sink has no cursor */
	struct consumer consumer; /* listed in the spool while @wanted is set */
	struct fresh_batch fresh[TYPE_COUNT]; /* by type, until the thread comes to them */
	bool configured;
	uint64_t retry_at;
	uint64_t intervals, requests, failures, refusals;
	uint64_t delivered_at, failed_at;
	struct error last_error;
	bool failing;

	/* Private to the thread. @settings is the last @wanted that it has adopted. */
	struct config *config;
	const struct sink_config *settings;
	struct sink *sink;
	struct sink_cursor cursor; /* open while there are @settings */
	struct batch *batch; /* the cursor's interval, once that is loaded */
	unsigned int failed_reads; /* of that interval */
	uint64_t logged_at[TOPIC_COUNT];
};

static struct monitor *monitor_of(const struct sink_worker *worker)
{
	return &worker->delivery->spool.monitor;
}

static size_t backlog(const struct sink_worker *worker)
{
	const struct consumer *consumer = &worker->consumer;

	return worker->wanted && consumer->sequence
		       ? spool_backlog(&worker->delivery->spool, consumer->sequence)
		       : 0;
}

static void drop_batch(struct batch **batch)
{
	batch_release(*batch);
	*batch = NULL;
}

/* Until its cursor is read, a sink holds on to every interval. */
void sink_worker_configure(struct sink_worker *worker, struct config *config,
			   const struct sink_config *sink)
{
	struct spool *spool = &worker->delivery->spool;

	if (!sink && backlog(worker) && !worker->delivery->closing)
		log_warning("sink %s is removed with %zu intervals that it has not had",
			    worker->wanted->name, backlog(worker));
	spool_leave(spool, &worker->consumer);
	if (sink && !worker->wanted) {
		worker->consumer = (struct consumer){ 0 };
		worker->wanted_from = spool->store.next_sequence;
		worker->intervals = worker->requests = worker->failures = worker->refusals = 0;
		worker->delivered_at = worker->failed_at = worker->failing = 0;
		worker->last_error.text[0] = '\0';
	}
	for (size_t i = 0; !sink && i < TYPE_COUNT; i++)
		drop_batch(&worker->fresh[i].batch);
	if (sink)
		vec_push(&spool->consumers, &worker->consumer);
	worker->consumer.name = sink ? sink->name : NULL;
	config_release(worker->wanted_config);
	worker->wanted_config = config_hold(sink ? config : NULL);
	worker->wanted = sink;
	worker->configured = false;
	worker->retry_at = 0;
}

bool sink_worker_is_working(const struct sink_worker *worker)
{
	return !worker->configured || (backlog(worker) && !worker->retry_at);
}

/* If a cursor is lost, resending might count intervals twice and skipping might lose them. */
static void handle_missing_cursor(struct sink_worker *worker, enum cursor_state state,
				  size_t earlier)
{
	struct spool *spool = &worker->delivery->spool;
	const char *name = worker->settings->name;

	if (earlier && (state == CURSOR_LOST || !worker->delivery->had_cursors))
		log_warning(
			"sink %s has lost its position in the spool, so the %zu intervals that it may have had are set aside (send those that it lacks with: pyroprof upload --sink %s --since WHEN %s/%s)",
			name, spool_set_all_aside(spool, name, worker->cursor.sequence), name,
			spool->refused_path, name);
	else if (earlier)
		log_info(
			"sink %s is new, and begins with the next interval (send the %zu before it with: pyroprof upload --sink %s %s)",
			name, earlier, name, spool->store.path);
}

/* A cursor is ahead of the spool if intervals were sent from memory, or if files were deleted. */
static void open_cursor(struct sink_worker *worker, uint64_t from, uint64_t next, size_t earlier)
{
	struct sink_cursor *cursor = &worker->cursor;
	enum cursor_state state = cursor_open(cursor, &worker->delivery->spool.store,
					      worker->config, worker->settings);

	if (state != CURSOR_KNOWN || cursor->sequence >= next) {
		cursor->sequence = from;
		cursor->done.len = 0;
	}
	cursor->sequence = MAX(cursor->sequence, 1);
	if (state != CURSOR_KNOWN)
		handle_missing_cursor(worker, state, earlier);
	cursor_save(cursor);
}

static void adopt_settings(struct sink_worker *worker)
{
	const struct spool *spool = &worker->delivery->spool;
	const struct sink_config *old = worker->settings, *new = worker->wanted;
	bool goes_on = old && new && worker->consumer.sequence && !strcmp(old->name, new->name);
	uint64_t from = worker->consumer.sequence ?: worker->wanted_from;
	uint64_t next = worker->consumer.sequence ? UINT64_MAX : from;
	size_t earlier = spool_backlog(spool, 0) - spool_backlog(spool, from);
	struct config *old_config = worker->config;

	worker->config = config_hold(worker->wanted_config);
	worker->settings = new;
	monitor_leave(monitor_of(worker));
	sink_free(worker->sink);
	worker->sink = new ? sink_new(new, &worker->delivery->closing) : NULL;
	memset(worker->logged_at, 0, sizeof(worker->logged_at));
	if (goes_on) {
		worker->cursor.destination = sink_destination_key(new);
	} else {
		drop_batch(&worker->batch);
		if (old)
			cursor_close(&worker->cursor);
		if (new)
			open_cursor(worker, from, next, earlier);
	}
	config_release(old_config);
	monitor_enter(monitor_of(worker));
	worker->configured = worker->wanted == new;
	if (worker->configured)
		worker->consumer.sequence = worker->cursor.sequence;
	pthread_cond_broadcast(&monitor_of(worker)->changed);
}

/* Limits the log to one message per topic in LOG_GAP_NS. `status` always has the latest error. */
static bool is_time_to_log(struct sink_worker *worker, enum log_topic topic)
{
	uint64_t *logged_at = &worker->logged_at[topic];

	if (*logged_at && now_ns() - *logged_at < LOG_GAP_NS)
		return false;
	*logged_at = now_ns();
	return true;
}

static void note_error(struct sink_worker *worker, const struct error *error)
{
	worker->last_error = *error;
	worker->failed_at = now_ns();
}

static void note_wait(struct sink_worker *worker, const struct error *reason, uint64_t wait_ns)
{
	if (is_time_to_log(worker, TOPIC_RETRY))
		log_warning("sink %s: %s; its profiles wait in the spool", worker->settings->name,
			    reason->text);
	monitor_enter(monitor_of(worker));
	note_error(worker, reason);
	worker->failing = true;
	worker->failures++;
	if (worker->configured)
		worker->retry_at = now_ns() + wait_ns;
	monitor_leave(monitor_of(worker));
}

static void note_loss(struct sink_worker *worker, const struct error *reason)
{
	log_warning("sink %s: %s; the profile is dropped", worker->settings->name, reason->text);
	monitor_enter(monitor_of(worker));
	note_error(worker, reason);
	worker->failing = true;
	worker->consumer.dropped++;
	monitor_leave(monitor_of(worker));
}

static bool set_aside(struct sink_worker *worker, const struct receipt *receipt)
{
	struct spool *spool = &worker->delivery->spool;
	const char *name = worker->settings->name, *reason = receipt->reason.text;
	char *comment = xasprintf("refused by sink %s: %s", name, reason);
	struct slice_profile *profile = slice_copy(&receipt->slice, &(pair_list){ 0 }, comment);
	struct error cause, error;
	bool kept;

	kept = !spool_set_aside(spool, name, &profile->compact, receipt->slice.batch->type, &cause);
	if (!kept) {
		fail(&error, "%s; it cannot be set aside: %s", reason, cause.text);
		note_loss(worker, &error);
	} else if (is_time_to_log(worker, TOPIC_REFUSAL)) {
		log_warning(
			"sink %s: %s; the profile is set aside (resend it with: pyroprof upload --sink %s %s/%s)",
			name, reason, name, spool->refused_path, name);
	}
	slice_profile_free(profile);
	free(comment);
	return kept;
}

static void note_receipt(struct sink_worker *worker, const struct receipt *receipt)
{
	const char *name = worker->settings->name;

	ranges_add(&worker->cursor.done, receipt->offsets);
	if (receipt->refused && !set_aside(worker, receipt))
		return;
	if (!receipt->refused && receipt->reason.text[0] && is_time_to_log(worker, TOPIC_WARNING))
		log_warning("sink %s: %s", name, receipt->reason.text);
	monitor_enter(monitor_of(worker));
	worker->failing = receipt->refused;
	++*(receipt->refused ? &worker->refusals : &worker->requests);
	if (!receipt->refused)
		worker->delivered_at = now_ns();
	if (receipt->reason.text[0])
		note_error(worker, &receipt->reason);
	monitor_leave(monitor_of(worker));
}

/* Returns whether the whole interval has been delivered or set aside. */
static bool send_some(struct sink_worker *worker)
{
	struct send_step step = sink_step(worker->sink, worker->batch, &worker->cursor.done);

	if (!step.wait_ns && step.receipts.len && worker->logged_at[TOPIC_RETRY]) {
		log_info("sink %s answers again", worker->settings->name);
		worker->logged_at[TOPIC_RETRY] = 0;
	}
	vec_for_each(receipt, &step.receipts)
		note_receipt(worker, receipt);
	if (step.wait_ns)
		note_wait(worker, &step.reason, step.wait_ns);
	vec_free(&step.receipts);
	return batch_is_done(worker->batch, &worker->cursor.done);
}

/* Whether to retry a spool file that did not load: opening it without limit, reading it a while. */
static bool may_be_read_later(struct sink_worker *worker, const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	byte_vec bytes = { 0 };
	struct error ignored;
	bool readable;

	if (fd < 0)
		return errno != ENOENT;
	readable = !bytes_read_fd(&bytes, fd, INT32_MAX, &ignored);
	vec_free(&bytes);
	close(fd);
	/* If it can be read now, it is corrupt or the fault has just passed: try once more. */
	return ++worker->failed_reads < (readable ? 2 : READ_ATTEMPTS);
}

static struct batch *read_batch(const struct spooled *spooled, struct error *error)
{
	const Pprof__Profile *message;
	struct arena arena = { 0 };
	struct batch *batch = NULL;
	byte_vec packed = { 0 };

	if (spooled->path) {
		message = pprof_read(spooled->path, &arena, error);
	} else {
		bytes_gunzip(&packed, spooled->zipped.at, spooled->zipped.len, spooled->size);
		message = pprof_decode(&packed, &arena, error);
		vec_free(&packed);
	}
	if (message) {
		batch = batch_import(message, true);
		batch->path = spooled->path ? xasprintf("%s", spooled->path) : NULL;
	}
	arena_free(&arena);
	return batch;
}

/* Reads the interval from the spool. Returns true if nothing of it is left to send. */
static bool load(struct sink_worker *worker, const struct spooled *spooled)
{
	struct error error;
	bool passing;

	worker->batch = read_batch(spooled, &error);
	if (worker->batch)
		return batch_is_done(worker->batch, &worker->cursor.done);
	passing = spooled->path && may_be_read_later(worker, spooled->path);
	if (passing && worker->failed_reads != 1)
		note_wait(worker, &error, NS_PER_SEC);
	else if (!passing)
		note_loss(worker, &error);
	return !passing;
}

/* Returns the batch of @sequence if it is in memory, or else NULL. */
static struct batch *take_fresh(struct sink_worker *worker, uint64_t sequence)
{
	struct batch *batch = NULL;

	for (struct fresh_batch *fresh = worker->fresh; fresh < worker->fresh + TYPE_COUNT;
	     fresh++) {
		if (fresh->batch && fresh->sequence == sequence)
			batch = batch_hold(fresh->batch);
		if (fresh->sequence <= sequence)
			drop_batch(&fresh->batch);
	}
	return batch;
}

/* Loads or sends some of the next interval. The spool may have dropped the cursor's own. */
static void take_step(struct sink_worker *worker)
{
	struct sink_cursor *cursor = &worker->cursor;
	struct spooled spooled = { .sequence = cursor->sequence };
	bool finished;

	if (!worker->batch)
		spooled = spool_get(&worker->delivery->spool, cursor->sequence);
	if (spooled.sequence != cursor->sequence)
		cursor->done.len = 0;
	worker->consumer.sequence = cursor->sequence = spooled.sequence;
	worker->retry_at = 0;
	worker->batch = worker->batch ?: take_fresh(worker, spooled.sequence);
	monitor_leave(monitor_of(worker));
	finished = worker->batch ? send_some(worker) : load(worker, &spooled);
	if (finished) {
		drop_batch(&worker->batch);
		worker->failed_reads = 0;
		cursor->sequence++;
		cursor->done.len = 0;
	}
	cursor_save(cursor);
	spooled_free(&spooled);
	monitor_enter(monitor_of(worker));
	worker->intervals += finished;
	if (worker->consumer.sequence)
		worker->consumer.sequence = cursor->sequence;
	if (!sink_worker_is_working(worker))
		pthread_cond_broadcast(&monitor_of(worker)->changed);
}

static void *run_worker(void *context)
{
	struct sink_worker *worker = context;
	struct monitor *monitor = monitor_of(worker);

	monitor_enter(monitor);
	while (!worker->delivery->closing) {
		if (!worker->configured)
			adopt_settings(worker);
		else if (!backlog(worker))
			monitor_wait(monitor, NEVER);
		else if (now_ns() < worker->retry_at)
			monitor_wait(monitor, worker->retry_at);
		else
			take_step(worker);
	}
	monitor_leave(monitor);
	sink_free(worker->sink);
	if (worker->settings)
		cursor_close(&worker->cursor);
	return NULL;
}

struct sink_worker *sink_worker_start(struct delivery *delivery)
{
	struct sink_worker *worker = xzalloc(sizeof(*worker));

	worker->delivery = delivery;
	if (thread_try_start(&worker->thread, "pyroprof-sink", run_worker, worker))
		return worker;
	free(worker);
	return NULL;
}

bool sink_worker_is_configured(const struct sink_worker *worker)
{
	return worker->configured;
}

const struct sink_config *sink_worker_last_sink(const struct sink_worker *worker)
{
	return worker->wanted ?: worker->settings;
}

void sink_worker_offer(struct sink_worker *worker, uint64_t sequence, struct batch *batch)
{
	struct fresh_batch *fresh = &worker->fresh[batch->type];

	if (worker->wanted && !fresh->batch && !worker->retry_at)
		*fresh = (struct fresh_batch){ sequence, batch_hold(batch) };
}

void sink_worker_retry_now(struct sink_worker *worker)
{
	worker->retry_at = 0;
}

static json_t *age_of(uint64_t moment)
{
	return moment ? json_integer((json_int_t)((now_ns() - moment) / NS_PER_SEC)) : json_null();
}

json_t *sink_worker_status(const struct sink_worker *worker)
{
	if (!worker->wanted)
		return NULL;
	return json_pack(
		"{ss so sb sI sI sI sI sI sI so so so}", "name", worker->wanted->name, "target",
		text_json(worker->wanted->target), "up", !worker->failing, "backlog_intervals",
		(json_int_t)backlog(worker), "finished_intervals", (json_int_t)worker->intervals,
		"dropped_intervals", (json_int_t)worker->consumer.dropped, "delivered_requests",
		(json_int_t)worker->requests, "failed_requests", (json_int_t)worker->failures,
		"refused_requests", (json_int_t)worker->refusals, "seconds_since_delivery",
		age_of(worker->delivered_at), "seconds_since_error", age_of(worker->failed_at),
		"last_error", text_json(worker->last_error.text));
}

bool sink_worker_free(struct sink_worker *worker, uint64_t deadline)
{
	if (!thread_join(worker->thread, deadline))
		return false;
	monitor_enter(monitor_of(worker));
	if (backlog(worker))
		log_info("sink %s has %zu intervals waiting for the next start",
			 worker->wanted->name, backlog(worker));
	sink_worker_configure(worker, NULL, NULL);
	monitor_leave(monitor_of(worker));
	config_release(worker->config);
	drop_batch(&worker->batch);
	free(worker);
	return true;
}
