// SPDX-License-Identifier: Apache-2.0
#include "pull/routes.h"

#include "aggregate/open_profiles.h"
#include "base/parse.h"
#include "base/text.h"

#define PPROF_ROUTES "/debug/pprof/"
#define PROFILE_ROUTE PPROF_ROUTES "profile"
#define DEFAULT_SECONDS "30"
#define SECONDS_MAX 600
#define SILENCE_MAX_NS (10 * NS_PER_SEC)

static void reply(struct exchange *exchange, const char *type, char *text)
{
	exchange->status = MHD_HTTP_OK;
	exchange->type = type;
	vec_append(&exchange->body, text, strlen(text));
	free(text);
}

void pull_reply_text(struct exchange *exchange, unsigned int status, const char *text)
{
	reply(exchange, "text/plain; charset=utf-8", xasprintf("%s\n", text));
	exchange->status = status;
}

static const char *parameter(const struct exchange *exchange, const char *name)
{
	return MHD_lookup_connection_value(exchange->connection, MHD_GET_ARGUMENT_KIND, name);
}

static char *copy_of(const char *text)
{
	return text ? xasprintf("%s", text) : NULL;
}

/* Replies with 503, and returns false, if the wait was cut short or memory is at its limit. */
static bool may_go_on(struct exchange *exchange)
{
	struct error error;

	if (now_ns() < exchange->ends_at)
		pull_reply_text(exchange, MHD_HTTP_SERVICE_UNAVAILABLE,
				"the profile was cut short");
	else if (exchanges_check_memory(exchange->exchanges, &error))
		pull_reply_text(exchange, MHD_HTTP_SERVICE_UNAVAILABLE, error.text);
	return !exchange->status;
}

/* Schedules @step again, within a second, unless the time is up or the client has gone. */
static bool keep_waiting(struct exchange *exchange, exchange_step *step, enum pull_worker worker)
{
	if (now_ns() >= exchange->ends_at || exchange_is_abandoned(exchange))
		return false;
	exchange_then(exchange, step, worker, MIN(exchange->ends_at, now_ns() + NS_PER_SEC));
	return true;
}

/* Frees @profile. */
static void reply_profile(struct exchange *exchange, struct profile *profile)
{
	compact_encode(&exchange->body, profile_compact(profile));
	profile_free(profile);
	exchange->status = MHD_HTTP_OK;
	exchange->type = "application/octet-stream";
}

/* Replies with 400, and returns false, if the parameter is invalid. */
static bool read_seconds(struct exchange *exchange)
{
	struct error error;

	if (parse_number("seconds", parameter(exchange, "seconds") ?: DEFAULT_SECONDS,
			 (struct range){ 1, SECONDS_MAX }, &exchange->seconds, &error))
		pull_reply_text(exchange, MHD_HTTP_BAD_REQUEST, error.text);
	return !exchange->status;
}

static void symbolize_profile(struct exchange *exchange)
{
	/* A pull of one service omits thread names, since a scraper makes a series of each. */
	bool with_threads = !exchange->service_name || exchange->config->listen.thread_names;

	if (exchange_is_abandoned(exchange))
		pull_reply_text(exchange, MHD_HTTP_SERVICE_UNAVAILABLE,
				"the profile was cut short");
	else
		reply_profile(exchange, exporter_symbolize(exchange->service->exporter,
							   exchange->interval, with_threads));
	interval_free(exchange->interval);
}

static void open_interval(struct collector *collector, void *argument)
{
	struct exchange *exchange = argument;

	exchange->open_profile = collector_begin_profile(collector, exchange->service_name);
}

static void take_interval(struct collector *collector, void *argument)
{
	struct exchange *exchange = argument;

	exchange->interval = collector_end_profile(collector, exchange->open_profile);
}

static void end_profile(struct exchange *exchange)
{
	size_t size = __atomic_load_n(&exchange->open_profile->size, __ATOMIC_RELAXED);
	struct error error;

	if (!__atomic_load_n(&exchange->open_profile->overflowed, __ATOMIC_RELAXED) &&
	    keep_waiting(exchange, end_profile, WORKER_OPEN_PROFILES))
		return;
	sampler_call(exchange->service->sampler, take_interval, exchange);
	if (!exchange->interval) {
		fail(&error, "the pulls under way passed %d MiB, and this was the largest (%s)",
		     OPEN_PROFILES_MAX_MIB, "ask for fewer seconds, or for one service");
		pull_reply_text(exchange, MHD_HTTP_SERVICE_UNAVAILABLE, error.text);
	} else if (may_go_on(exchange)) {
		exchange_hold(exchange, size);
		exchange_then(exchange, symbolize_profile, WORKER_SYMBOLIZE, 0);
	} else {
		interval_free(exchange->interval);
	}
}

static void begin_profile(struct exchange *exchange)
{
	if (!may_go_on(exchange))
		return;
	sampler_call(exchange->service->sampler, open_interval, exchange);
	exchange->ends_at = now_ns() + exchange->seconds * NS_PER_SEC;
	exchange_then(exchange, end_profile, WORKER_OPEN_PROFILES, 0);
}

static void route_to_profile(struct exchange *exchange, enum profile_type type)
{
	exchange->is_profile = true;
	exchange->profile_type = type;
	exchange->service_name = copy_of(parameter(exchange, "service"));
}

static void route_to_cpu(struct exchange *exchange)
{
	route_to_profile(exchange, TYPE_CPU);
	if (read_seconds(exchange))
		exchange_then(exchange, begin_profile, WORKER_OPEN_PROFILES, 0);
}

static struct profile *history_since_mark(struct exchange *exchange)
{
	struct history *history = exporter_history(exchange->service->exporter);
	enum profile_type type = exchange->profile_type;

	return history_read(history, type, exchange->service_name,
			    exchange->delta ? &history->shared_marks[type] : &exchange->mark);
}

/* Any 503 is sent before the mark advances, so that a refused pull loses no data. */
static void end_history(struct exchange *exchange)
{
	if (!keep_waiting(exchange, end_history, WORKER_TOTALS) && may_go_on(exchange))
		reply_profile(exchange, history_since_mark(exchange));
}

static void begin_history(struct exchange *exchange)
{
	if (!may_go_on(exchange))
		return;
	profile_free(history_since_mark(exchange));
	exchange_hold(exchange, exchange->mark.values.cap * vec_item_size(&exchange->mark.values));
	exchange->ends_at = now_ns() + exchange->seconds * NS_PER_SEC;
	exchange_then(exchange, end_history, WORKER_TOTALS, 0);
}

/* As in Go, the reply is the sum since the start, unless a delta route or `seconds` is used. */
static bool route_to_history(struct exchange *exchange, const char *name)
{
	for (enum profile_type type = TYPE_BLOCK; type < types_end(); type++) {
		const struct type_info *info = &profile_types[type];

		exchange->delta = info->delta_route && !strcmp(name, info->delta_route);
		if (!exchange->delta && strcmp(name, info->route) != 0 &&
		    strcmp(name, info->name) != 0)
			continue;
		route_to_profile(exchange, type);
		if (exchange->delta || !parameter(exchange, "seconds"))
			exchange_then(exchange, end_history, WORKER_TOTALS, 0);
		else if (read_seconds(exchange))
			exchange_then(exchange, begin_history, WORKER_TOTALS, 0);
		return true;
	}
	return false;
}

static void serve_targets(struct exchange *exchange)
{
	json_t *services, *groups;

	if (!may_go_on(exchange))
		return;
	services = exporter_services(exchange->service->exporter);
	groups = json_array();
	for (size_t i = 0; i < json_array_size(services); i++) {
		json_t *service = json_array_get(services, i);

		json_array_append_new(
			groups,
			json_pack("{s[o] s{sO sO ss}}", "targets", text_json(exchange->host),
				  "labels", PROFILE_LABEL_SERVICE, service, "__param_service",
				  service, "__scheme__",
				  exchange->config->listen.cert_file ? "https" : "http"));
	}
	reply(exchange, "application/json", json_dumps(groups, JSON_COMPACT));
	json_decref(services);
	json_decref(groups);
}

/* Targets get the address in the Host header, which the client is known to be able to reach. */
static void route_to_targets(struct exchange *exchange)
{
	const char *host = MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND,
						       MHD_HTTP_HEADER_HOST);

	exchange->host = copy_of(host && *host ? host : exchange->config->listen.address);
	exchange_then(exchange, serve_targets, WORKER_TOTALS, 0);
}

static void serve_metrics(struct exchange *exchange)
{
	json_t *status = service_status(exchange->service);

	reply(exchange, "text/plain; version=0.0.4; charset=utf-8", metrics_render(status));
	json_decref(status);
}

/* Health ignores the sinks, since restarting the daemon would not fix one that is down. */
static void serve_health(struct exchange *exchange)
{
	if (sampler_state(exchange->service->sampler).silence_ns < SILENCE_MAX_NS)
		pull_reply_text(exchange, MHD_HTTP_OK, "ok");
	else
		pull_reply_text(exchange, MHD_HTTP_SERVICE_UNAVAILABLE,
				"samples are not being read");
}

void pull_route(struct exchange *exchange, const char *path)
{
	if (!strcmp(path, "/metrics"))
		exchange_then(exchange, serve_metrics, WORKER_TOTALS, 0);
	else if (!strcmp(path, PULL_HEALTH_ROUTE))
		serve_health(exchange);
	else if (exchange->config->listen.metrics_only)
		pull_reply_text(exchange, MHD_HTTP_FORBIDDEN,
				"only /metrics and " PULL_HEALTH_ROUTE
				" are served (for profiles, turn off listen.metrics_only)");
	else if (!strcmp(path, PROFILE_ROUTE))
		route_to_cpu(exchange);
	else if (!strcmp(path, "/targets"))
		route_to_targets(exchange);
	else if (!starts_with(path, PPROF_ROUTES) ||
		 !route_to_history(exchange, path + strlen(PPROF_ROUTES)))
		pull_reply_text(
			exchange, strcmp(path, "/") ? MHD_HTTP_NOT_FOUND : MHD_HTTP_OK,
			"pyroprof serves:\n  " PROFILE_ROUTE
			"?seconds=N&service=NAME\n  " PPROF_ROUTES
			"{block,mutex,runqueue,faults,heap,goroutine,wall}?service=NAME\n  /targets\n  /metrics\n  " PULL_HEALTH_ROUTE);
}
