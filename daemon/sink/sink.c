// SPDX-License-Identifier: Apache-2.0
#include "sink/sink.h"

#include <curl/curl.h>
#include <signal.h>

#define LONGEST_RETRY_AFTER_NS (3600 * NS_PER_SEC)
#define THROTTLED_SIZE_MIN (4 * KIB)
#define SUCCESSES_TO_GROW 256
#define PACE_NS (250 * NS_PER_MS) /* the least time that is allowed for sending a CPU profile */
#define OTHER_PASSES 12 /* the number of columns in all types but CPU */

/* What to do after a request's result. */
enum next_step {
	DELIVERED,
	GIVE_UP,
	RETRY_NOW, /* with a smaller slice, fewer series or fewer labels */
	RETRY_LATER,
};

struct sink {
	const struct sink_config *config;
	struct sink_session session;
	VEC(struct request) requests; /* of the step that is under way */
	uint64_t latency_ns; /* of the last step's requests; 0 if any had no final result */
	size_t size_limit, label_limit; /* learnt from the server's refusals */
	range_set singly; /* slices that were refused, whose series now get a request each */
	int64_t singly_time; /* of the batch that those are in */
	enum profile_type singly_type;
	uint64_t backoff_ns;
	unsigned int attempts; /* failures of this slice that count towards max_attempts */
	unsigned int successes;
	bool throttled;
};

void sinks_prepare(void)
{
	signal(SIGPIPE, SIG_IGN);
}

int sink_check(const struct sink_config *config, struct error *error)
{
	int (*check)(const struct sink_config *, struct error *) = config->kind->check;
	struct error cause;

	return check && check(config, &cause) ? fail(error, "sink %s: %s", config->name, cause.text)
					      : 0;
}

static void request_free(struct request *request)
{
	vec_free(&request->body);
	free(request->query);
}

static void send_requests(struct sink_session *session, struct request *const *requests,
			  size_t count)
{
	if (count)
		session->config->kind->send(session, requests, count);
	for (size_t i = 0; i < count && !session->config->retry.after_server_error; i++) {
		if (requests[i]->result.status == SEND_SERVER_ERROR)
			requests[i]->result.status = SEND_REFUSED;
	}
}

static void close_session(struct sink_session *session)
{
	if (session->state && session->config->kind->close)
		session->config->kind->close(session->state);
}

/* SEND_REFUSED passes: the server accepted the credentials, and disliked only the empty body. */
int sink_probe(const struct sink_config *config, struct error *error)
{
	const bool never = false;
	struct sink_session session = { .config = config, .abort = &never };
	const struct sink_kind *kind = config->kind;
	struct request request = { 0 };

	if (kind->check && kind->check(config, error))
		return -1;
	if (!kind->encode_nothing)
		return 0;
	vec_reserve(&request.body, 1);
	kind->encode_nothing(config, &request);
	send_requests(&session, &(struct request *){ &request }, 1);
	close_session(&session);
	request_free(&request);
	*error = request.result.reason;
	return request.result.status == SEND_OK || request.result.status == SEND_REFUSED ? 0 : -1;
}

struct sink *sink_new(const struct sink_config *config, const bool *abort)
{
	const struct sink sink = { .config = config,
				   .session = { .config = config, .abort = abort },
				   .size_limit = config->max_request_size };

	return xduplicate(&sink, sizeof(sink));
}

void sink_free(struct sink *sink)
{
	if (!sink)
		return;
	close_session(&sink->session);
	vec_free(&sink->requests);
	vec_free(&sink->singly);
	free(sink);
}

static struct request encode(struct sink *sink, struct slice slice)
{
	const struct sink_config *config = sink->config;
	bool whole = config->kind->takes_whole;
	struct offset_range start = { slice.first, slice.first + 1 };
	bool singly = ranges_first_gap(&sink->singly, start).first > start.first;
	size_t count = config->max_samples;

	slice.label_limit = sink->label_limit;
	for (;;) {
		struct request request = { .size_limit = SIZE_MAX };

		if (!whole)
			slice_cut(&slice, config, count, singly);
		request.slice = slice;
		count = slice.end - slice.first;
		if (!whole && count > 1)
			request.size_limit = sink->size_limit;
		config->kind->encode(config, &request);
		if (request.size <= request.size_limit)
			return request;
		/* Samples share frames, so half of them take more than half the room. */
		count = MAX(count * sink->size_limit / request.size * 3 / 4, 1);
		request_free(&request);
	}
}

/* Returns the server's Retry-After, or else between a half and the whole of the backoff. */
static uint64_t next_wait(struct sink *sink, const struct send_result *result)
{
	sink->backoff_ns = backoff_next(sink->config->retry.backoff, sink->backoff_ns);
	if (result->retry_after_ns)
		return MIN(result->retry_after_ns, LONGEST_RETRY_AFTER_NS) +
		       backoff_jitter(sink->backoff_ns / 16);
	return sink->backoff_ns - backoff_jitter(sink->backoff_ns / 2);
}

static bool shrink(struct sink *sink, const struct request *request, size_t floor)
{
	if (request->slice.end - request->slice.first == 1 || request->size <= floor)
		return false;
	sink->size_limit = request->size / 2;
	sink->successes = 0;
	return true;
}

static size_t count_labels(const struct sink *sink, const struct slice *slice)
{
	pair_list labels = slice_labels(slice, slice->first, sink->config);
	size_t count = labels.len;

	vec_free(&labels);
	return count;
}

/* A server adds labels of its own and has a configurable limit, so only its reply gives @excess. */
static bool lower_label_limit(struct sink *sink, struct slice slice, size_t excess)
{
	size_t count = count_labels(sink, &slice);

	if (!excess || excess >= count)
		return false;
	slice.label_limit = count - excess;
	if (count_labels(sink, &slice) > slice.label_limit)
		return false;
	sink->label_limit = slice.label_limit;
	return true;
}

/* One bad series has its whole request refused, so the others have to be sent again without it. */
static bool is_to_be_split(const struct sink *sink, const struct request *request)
{
	enum send_status status = request->result.status;

	return (status == SEND_REFUSED || status == SEND_TOO_MANY_LABELS) &&
	       sink->config->kind->refuses_whole && slice_has_several_series(&request->slice);
}

static enum next_step choose_next_step(struct sink *sink, const struct request *request)
{
	const struct send_result *result = &request->result;
	bool again = sink->throttled;

	sink->throttled = result->status == SEND_THROTTLED;
	if (is_to_be_split(sink, request))
		return RETRY_NOW;
	switch (result->status) {
	case SEND_OK:
		if (++sink->successes % SUCCESSES_TO_GROW == 0)
			sink->size_limit =
				MIN(2 * sink->size_limit, sink->config->max_request_size);
		return DELIVERED;
	case SEND_TOO_LARGE:
		return shrink(sink, request, 0) ? RETRY_NOW : GIVE_UP;
	case SEND_TOO_MANY_LABELS:
		/* Other series of the request may have been stored. */
		if (slice_has_several_series(&request->slice))
			return GIVE_UP;
		return lower_label_limit(sink, request->slice, result->excess_labels) ? RETRY_NOW
										      : GIVE_UP;
	case SEND_THROTTLED:
		/* A request over the server's burst limit is throttled however long we wait. */
		if (again && shrink(sink, request, THROTTLED_SIZE_MIN))
			return RETRY_LATER;
		/* fall through */
	case SEND_SERVER_ERROR:
		return ++sink->attempts < sink->config->retry.max_attempts ? RETRY_LATER : GIVE_UP;
	case SEND_REFUSED:
	case SEND_EXPIRED:
		return GIVE_UP;
	default:
		return RETRY_LATER;
	}
}

/*
 * Pyroscope replies only once it has flushed, after about half a second. So use as many concurrent
 * requests as it takes to send a CPU profile in a third of its duration. The interval's other
 * types, and over OTLP each of their columns, follow in turn and share another third.
 */
static size_t requests_at_once(const struct sink *sink, const struct batch *batch)
{
	uint64_t allowed_ns = MAX(batch->tables->duration_nanos / 3, (int64_t)PACE_NS);

	if (sink->config->kind->takes_whole)
		return 1;
	if (batch->type != TYPE_CPU)
		allowed_ns /= OTHER_PASSES;
	return MIN(1 + batch->series.len * sink->latency_ns / allowed_ns,
		   sink->config->max_connections);
}

/* Concurrent requests together stay within size_limit, and so within the server's burst limit. */
static void send_some(struct sink *sink, struct slice rest)
{
	size_t wanted = requests_at_once(sink, rest.batch), size = 0, last_size;
	VEC(struct request *) sending = { 0 };
	uint64_t began_at;

	do {
		struct request request = encode(sink, rest);

		last_size = request.size;
		size += request.size;
		if (sink->requests.len && size > sink->size_limit) {
			request_free(&request);
			break;
		}
		vec_push(&sink->requests, request);
		rest.first = request.slice.end;
		/* Do not encode a request that is unlikely to fit. */
	} while (sink->requests.len < wanted && rest.first < rest.end &&
		 size + last_size <= sink->size_limit);
	vec_for_each(request, &sink->requests) {
		if (request->body.len)
			vec_push(&sending, request);
	}
	began_at = now_ns();
	send_requests(&sink->session, sending.at, sending.len);
	sink->latency_ns = now_ns() - began_at;
	vec_free(&sending);
}

static struct offset_range all_offsets(const struct batch *batch)
{
	return (struct offset_range){ 0, MAX(batch->sample_count, 1) };
}

bool batch_is_done(const struct batch *batch, const range_set *done)
{
	struct offset_range gap = ranges_first_gap(done, all_offsets(batch));

	return gap.first == gap.end;
}

static size_t count_columns(const struct sink *sink, const struct batch *batch)
{
	return sink->config->kind->count_columns ? sink->config->kind->count_columns(batch->tables)
						 : 1;
}

static struct offset_range offsets_of(const struct sink *sink, const struct slice *slice)
{
	size_t samples = slice->batch->sample_count;
	size_t offset = slice->column % count_columns(sink, slice->batch) * samples;

	return (struct offset_range){ offset + slice->first, offset + MAX(slice->end, 1) };
}

/* The last column is sent after the others, so that its offsets can stand for the whole sample. */
static struct slice next_slice(const struct sink *sink, const struct batch *batch,
			       const range_set *done)
{
	struct offset_range samples = ranges_first_gap(done, all_offsets(batch));
	struct slice slice = { .batch = batch,
			       .first = samples.first,
			       .end = MIN(samples.end, batch->sample_count) };
	size_t columns = count_columns(sink, batch);

	while (columns > 1 && slice.end && ++slice.column < columns) {
		struct offset_range all = offsets_of(sink, &slice),
				    gap = ranges_first_gap(done, all);

		if (gap.first == gap.end)
			continue;
		slice.first += gap.first - all.first;
		slice.end -= all.end - gap.end;
		break;
	}
	return slice;
}

static void add_receipt(const struct sink *sink, struct send_step *step, const struct slice *slice,
			const struct send_result *result)
{
	struct receipt receipt = { *slice, offsets_of(sink, slice), result->status != SEND_OK,
				   result->reason };

	if (!receipt.refused && !receipt.reason.text[0] && slice->label_limit)
		slice_explain_dropped_labels(slice, sink->config, &receipt.reason);
	vec_push(&step->receipts, receipt);
}

/* Adds receipts for all requests but the first. One with no final result is sent again later. */
static void note_later_results(struct sink *sink, struct send_step *step)
{
	for (size_t i = 0; i < sink->requests.len; i++) {
		const struct request *request = &sink->requests.at[i];
		enum send_status status = request->result.status;
		bool is_split = is_to_be_split(sink, request);

		if (is_split)
			ranges_add(&sink->singly, offsets_of(sink, &request->slice));
		if (status != SEND_OK && status != SEND_REFUSED)
			sink->latency_ns = 0;
		else if (i && !is_split)
			add_receipt(sink, step, &request->slice, &request->result);
	}
}

struct send_step sink_step(struct sink *sink, const struct batch *batch, const range_set *done)
{
	struct slice rest = next_slice(sink, batch, done);
	struct send_step step = { 0 };
	enum next_step next;
	struct request *first;

	if (rest.first == rest.end && !sink->config->kind->takes_whole) {
		add_receipt(sink, &step, &rest, &(struct send_result){ .status = SEND_OK });
		return step;
	}
	if (sink->singly_time != batch->tables->time_nanos || sink->singly_type != batch->type)
		sink->singly.len = 0;
	sink->singly_time = batch->tables->time_nanos;
	sink->singly_type = batch->type;
	send_some(sink, rest);
	first = &sink->requests.at[0];
	next = choose_next_step(sink, first);
	/* Give up the rest at once: one refused file is far smaller than one per series. */
	if (first->result.status == SEND_EXPIRED && sink->requests.len == 1)
		first->slice.end = rest.end;
	if (next == DELIVERED || next == GIVE_UP) {
		add_receipt(sink, &step, &first->slice, &first->result);
		sink->backoff_ns = sink->attempts = sink->throttled = 0;
	} else if (next == RETRY_LATER) {
		step.wait_ns = next_wait(sink, &first->result);
		step.unreachable = first->result.status == SEND_UNAVAILABLE;
		step.needs_operator = first->result.status == SEND_MISCONFIGURED;
		step.reason = first->result.reason;
	}
	note_later_results(sink, &step);
	while (sink->requests.len)
		request_free(&sink->requests.at[--sink->requests.len]);
	return step;
}
