// SPDX-License-Identifier: Apache-2.0
#include "export/sink.h"

#include <curl/curl.h>
#include <signal.h>
#include <unistd.h>

#include "export/transport.h"

#define FIRST_BACKOFF_NS (500 * NS_PER_MS)
#define LONGEST_BACKOFF_NS (15 * NS_PER_SEC)
#define LONGEST_RETRY_AFTER_NS (3600 * NS_PER_SEC)
#define THROTTLED_SIZE_MIN (4 * KIB)
#define SUCCESSES_TO_GROW 256

static const struct transport *const transports[] = {
	[SINK_PYROSCOPE] = &pyroscope_transport,
	[SINK_OTLP] = &otlp_transport,
	[SINK_DIR] = &directory_transport,
};

struct sink {
	const struct sink_config *config;
	const struct transport *transport;
	void *state;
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

struct sink *sink_new(const struct sink_config *config, const bool *abort)
{
	struct sink *sink = xzalloc(sizeof(*sink));
	uint64_t seed = now_ns() ^ clock_ns(CLOCK_REALTIME) << 8;

	sink->config = config;
	sink->transport = transports[config->kind];
	sink->state = sink->transport->open(config, abort);
	sink->size_limit = config->max_request_size;
	memcpy(sink->random, &seed, sizeof(sink->random));
	return sink;
}

void sink_free(struct sink *sink)
{
	if (sink)
		sink->transport->close(sink->state);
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

static void body_free(struct request_body *body)
{
	vec_free(&body->bytes);
	free(body->query);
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
		body_free(&body);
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

struct step sink_step(struct sink *sink, struct part rest)
{
	struct step step = { .end = rest.end };
	struct answer answer;

	if (rest.first == rest.end && !sink->transport->takes_whole)
		return step;
	do {
		struct request_body body = encode(sink, rest);

		answer = (struct answer){ .verdict = VERDICT_TAKEN };
		if (body.bytes.len)
			sink->transport->send(sink->state, &body, &answer);
		step.result = judge(sink, &body, answer.verdict);
		step.end = body.part.end;
		body_free(&body);
	} while (answer.verdict == VERDICT_TOO_LARGE && step.result == STEP_WAIT);

	step.reason = answer.reason;
	step.unreachable = answer.verdict == VERDICT_AWAY;
	step.needs_operator = answer.verdict == VERDICT_MISCONFIGURED;
	if (step.result == STEP_WAIT)
		step.wait_ns = next_wait(sink, &answer);
	else
		sink->backoff_ns = sink->attempts = sink->throttled = 0;
	return step;
}
