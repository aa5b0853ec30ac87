// SPDX-License-Identifier: Apache-2.0
#include "export/sink.h"

#include <curl/curl.h>
#include <signal.h>
#include <unistd.h>

#include "export/lanes.h"

#define FIRST_BACKOFF_NS (500 * NS_PER_MS)
#define LONGEST_BACKOFF_NS (15 * NS_PER_SEC)
#define LONGEST_RETRY_AFTER_NS (3600 * NS_PER_SEC)
#define THROTTLED_SIZE_MIN (4 * KIB)
#define SUCCESSES_TO_GROW 256
#define PACE_NS (250 * NS_PER_MS) /* no profile needs to go faster than this */

static const struct transport *const transports[] = {
	[SINK_PYROSCOPE] = &pyroscope_transport,
	[SINK_OTLP] = &otlp_transport,
	[SINK_DIR] = &directory_transport,
};

/* A part that got a final answer, which must wait for the parts before it. */
struct settled {
	size_t first, end;
	struct answer answer;
};

struct sink {
	const struct sink_config *config;
	const struct transport *transport;
	struct lanes lanes;
	uint64_t latency_ns; /* of the last requests; 0 if any was not taken */

	VEC(struct settled) settled; /* in order */
	uint64_t settled_parcel;

	size_t size_limit; /* what the server has been seen to take */
	uint64_t backoff_ns;
	unsigned int attempts; /* at this part, of those that count towards giving up */
	unsigned int successes;
	bool throttled;
	unsigned short random[3];
};

void sinks_prepare(void)
{
	signal(SIGPIPE, SIG_IGN);
	curl_global_init(CURL_GLOBAL_DEFAULT);
}

int sink_check(const struct sink_config *config, struct error *error)
{
	int (*check)(const struct sink_config *, struct error *) = transports[config->kind]->check;
	struct error cause;

	return check && check(config, &cause) ? fail(error, "sink %s: %s", config->name, cause.text)
					      : 0;
}

/* A server that refuses the request for being empty has still let it in. */
int sink_probe(const struct sink_config *config, struct error *error)
{
	const struct transport *transport = transports[config->kind];
	struct answer answer = { .verdict = VERDICT_TAKEN };
	struct request_body body = { 0 };
	const bool never = false;
	void *state;

	if (transport->check && transport->check(config, error))
		return -1;
	if (!transport->encode_nothing)
		return 0;
	vec_reserve(&body.bytes, 1);
	transport->encode_nothing(config, &body);
	state = transport->open(config, &never);
	transport->send(state, &body, &answer);
	transport->close(state);
	request_body_free(&body);
	*error = answer.reason;
	return answer.verdict == VERDICT_TAKEN || answer.verdict == VERDICT_REFUSED ? 0 : -1;
}

struct sink *sink_new(const struct sink_config *config, const bool *abort)
{
	struct sink *sink = xzalloc(sizeof(*sink));
	uint64_t seed = now_ns() ^ clock_ns(CLOCK_REALTIME) << 8;

	sink->config = config;
	sink->transport = transports[config->kind];
	sink->lanes =
		(struct lanes){ .transport = sink->transport, .config = config, .abort = abort };
	sink->size_limit = config->max_request_size;
	memcpy(sink->random, &seed, sizeof(sink->random));
	return sink;
}

void sink_free(struct sink *sink)
{
	if (!sink)
		return;
	lanes_close(&sink->lanes);
	vec_free(&sink->settled);
	free(sink);
}

char *sink_target(const struct sink_config *config)
{
	const char *host, *at;

	if (config->path)
		return xasprintf("%s", config->path);
	host = strstr(config->url, "://") + 3;
	at = strrchr(host, '@');
	at = at ? at + 1 : host;
	return xasprintf("%.*s%.*s", (int)(host - config->url), config->url, (int)strcspn(at, "?"),
			 at);
}

static struct request_body encode(struct sink *sink, struct part part)
{
	bool whole = sink->transport->takes_whole;

	if (!whole)
		part.end = MIN(MIN(part.end, part.first + sink->config->max_samples),
			       parcel_series(part.parcel, part.first)->end);
	for (;;) {
		struct request_body body = { .part = part };
		size_t count = part.end - part.first;

		sink->transport->encode(sink->config, &body);
		if (whole || body.size <= sink->size_limit || count == 1)
			return body;
		/* Samples share frames, so half of them take more than half the room. */
		part.end = part.first + MAX(count * sink->size_limit / body.size * 3 / 4, 1);
		request_body_free(&body);
	}
}

/* Between a half and the whole of a doubling pause, so that a fleet does not return in step. */
static uint64_t next_wait(struct sink *sink, const struct answer *answer)
{
	uint64_t half;

	sink->backoff_ns = MIN(MAX(2 * sink->backoff_ns, FIRST_BACKOFF_NS), LONGEST_BACKOFF_NS);
	half = sink->backoff_ns / 2;
	return (answer->retry_after_ns ? MIN(answer->retry_after_ns, LONGEST_RETRY_AFTER_NS)
				       : half) +
	       (uint64_t)(erand48(sink->random) *
			  (double)(answer->retry_after_ns ? half / 8 : half));
}

static bool shrink(struct sink *sink, const struct request_body *body, size_t floor)
{
	if (body->part.end - body->part.first == 1 || body->size <= floor)
		return false;
	sink->size_limit = body->size / 2;
	sink->successes = 0;
	return true;
}

static enum step_result judge(struct sink *sink, const struct request_body *body,
			      enum verdict verdict)
{
	bool again = sink->throttled;

	sink->throttled = verdict == VERDICT_THROTTLED;
	switch (verdict) {
	case VERDICT_TAKEN:
		if (++sink->successes % SUCCESSES_TO_GROW == 0)
			sink->size_limit =
				MIN(2 * sink->size_limit, sink->config->max_request_size);
		return STEP_DELIVERED;
	case VERDICT_TOO_LARGE:
		return shrink(sink, body, 0) ? STEP_WAIT : STEP_REFUSED;
	case VERDICT_THROTTLED:
		/* A part over the server's burst gets this answer however long we wait. */
		if (again && shrink(sink, body, THROTTLED_SIZE_MIN))
			return STEP_WAIT;
		/* fall through */
	case VERDICT_FAULT:
		return ++sink->attempts < sink->config->max_attempts ? STEP_WAIT : STEP_REFUSED;
	case VERDICT_REFUSED:
		return STEP_REFUSED;
	default:
		return STEP_WAIT;
	}
}

/*
 * Pyroscope answers only once it has flushed, in about half a second. So there are as many requests
 * at a time as it takes to send a profile in a third of its duration.
 */
static size_t lanes_needed(const struct sink *sink, const struct parcel *parcel)
{
	uint64_t allowed_ns = MAX(parcel->message->duration_nanos / 3, (int64_t)PACE_NS);

	if (sink->transport->takes_whole)
		return 1;
	return MIN(1 + parcel->series.len * sink->latency_ns / allowed_ns,
		   sink->config->max_connections);
}

/* Together they stay within one request's size, and so within the server's burst. */
static void send_some(struct sink *sink, struct part rest)
{
	size_t wanted = lanes_needed(sink, rest.parcel), size = 0;
	uint64_t began_at;

	if (sink->settled.len)
		rest.end = MIN(rest.end, sink->settled.at[0].first);
	do {
		struct request_body body = encode(sink, rest);

		size += body.size;
		if (sink->lanes.used && size > sink->size_limit) {
			request_body_free(&body);
			break;
		}
		lanes_add(&sink->lanes, &body);
		rest.first = body.part.end;
	} while (sink->lanes.used < wanted && rest.first < rest.end);
	began_at = now_ns();
	lanes_send(&sink->lanes);
	sink->latency_ns = now_ns() - began_at;
}

static int compare_settled(const void *a, const void *b)
{
	return compare_u64(((const struct settled *)a)->first, ((const struct settled *)b)->first);
}

/* What was not taken or refused is simply sent again, when its turn comes. */
static void note_later_answers(struct sink *sink)
{
	for (size_t i = 0; i < sink->lanes.used; i++) {
		const struct lane *lane = sink->lanes.all.at[i];
		enum verdict verdict = lane->answer.verdict;

		if (verdict != VERDICT_TAKEN && verdict != VERDICT_REFUSED)
			sink->latency_ns = 0;
		else if (i)
			vec_push(&sink->settled,
				 { lane->body.part.first, lane->body.part.end, lane->answer });
	}
	vec_sort(&sink->settled, compare_settled);
}

static bool is_settled(const struct sink *sink, size_t first)
{
	return sink->settled.len && sink->settled.at[0].first == first;
}

static struct answer take_settled(struct sink *sink, struct step *step)
{
	struct answer answer = sink->settled.at[0].answer;

	step->end = sink->settled.at[0].end;
	step->result = answer.verdict == VERDICT_TAKEN ? STEP_DELIVERED : STEP_REFUSED;
	step->requests++;
	vec_remove(&sink->settled, 0);
	return answer;
}

static struct answer request(struct sink *sink, struct part rest, struct step *step)
{
	struct answer answer;

	do {
		const struct lane *first;

		send_some(sink, rest);
		note_later_answers(sink);
		first = sink->lanes.all.at[0];
		answer = first->answer;
		step->result = judge(sink, &first->body, answer.verdict);
		step->end = first->body.part.end;
		lanes_clear(&sink->lanes);
	} while (answer.verdict == VERDICT_TOO_LARGE && step->result == STEP_WAIT);
	step->requests++;
	return answer;
}

struct step sink_step(struct sink *sink, struct part rest)
{
	struct step step = { .end = rest.end };
	struct answer answer;

	if (rest.first == rest.end && !sink->transport->takes_whole)
		return step;
	if (sink->settled_parcel != rest.parcel->opened_at)
		sink->settled.len = 0;
	sink->settled_parcel = rest.parcel->opened_at;
	answer = is_settled(sink, rest.first) ? take_settled(sink, &step)
					      : request(sink, rest, &step);
	while (step.result == STEP_DELIVERED && is_settled(sink, step.end) &&
	       sink->settled.at[0].answer.verdict == VERDICT_TAKEN)
		take_settled(sink, &step);

	step.reason = answer.reason;
	step.unreachable = answer.verdict == VERDICT_AWAY;
	step.needs_operator = answer.verdict == VERDICT_MISCONFIGURED;
	if (step.result == STEP_WAIT)
		step.wait_ns = next_wait(sink, &answer);
	else
		sink->backoff_ns = sink->attempts = sink->throttled = 0;
	return step;
}
