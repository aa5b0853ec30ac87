// SPDX-License-Identifier: Apache-2.0
#include "service/pull.h"

#include <poll.h>

#include "base/parse.h"
#include "base/text.h"
#include "profile/pprof.h"

#define PPROF_ROUTES "/debug/pprof/"
#define PROFILE_ROUTE PPROF_ROUTES "profile"
#define DEFAULT_SECONDS "30"
#define SECONDS_MAX 600
#define SILENCE_MAX_NS (10 * NS_PER_SEC)

static void give(struct exchange *exchange, const char *type, char *text)
{
	exchange->status = MHD_HTTP_OK;
	exchange->type = type;
	vec_append(&exchange->body, text, strlen(text));
	free(text);
}

void pull_say(struct exchange *exchange, unsigned int status, const char *text)
{
	give(exchange, "text/plain; charset=utf-8", xasprintf("%s\n", text));
	exchange->status = status;
}

static const char *parameter(const struct exchange *exchange, const char *name)
{
	return MHD_lookup_connection_value(exchange->connection, MHD_GET_ARGUMENT_KIND, name);
}

static bool client_has_gone(const struct exchange *exchange)
{
	struct pollfd socket = {
		.fd = MHD_get_connection_info(exchange->connection,
					      MHD_CONNECTION_INFO_CONNECTION_FD)
			      ->connect_fd,
		.events = POLLRDHUP,
	};

	return poll(&socket, 1, 0) > 0;
}

/* Returns false if there is no point in going on. */
static bool wait_until(struct exchange *exchange, uint64_t deadline)
{
	struct gate *gate = exchange->gate;

	monitor_enter(&gate->monitor);
	while (!gate->closing && now_ns() < deadline && !client_has_gone(exchange))
		monitor_wait(&gate->monitor, MIN(deadline, now_ns() + NS_PER_SEC));
	monitor_leave(&gate->monitor);
	return now_ns() >= deadline;
}

/* Takes @profile. */
static void give_profile(struct exchange *exchange, struct profile *profile)
{
	pprof_encode(&exchange->body, profile_message(profile));
	profile_free(profile);
	exchange->status = MHD_HTTP_OK;
	exchange->type = "application/octet-stream";
}

/* Returns 0 once it has answered with an error. */
static uint64_t read_seconds(struct exchange *exchange)
{
	struct error error;
	uint64_t seconds;

	if (!parse_number("seconds", parameter(exchange, "seconds") ?: DEFAULT_SECONDS,
			  (struct range){ 1, SECONDS_MAX }, &seconds, &error))
		return seconds;
	pull_say(exchange, MHD_HTTP_BAD_REQUEST, error.text);
	return 0;
}

static void serve_profile(struct exchange *exchange)
{
	const char *service = parameter(exchange, "service");
	struct sampler *sampler = exchange->service->sampler;
	uint64_t seconds = read_seconds(exchange);
	struct interval *interval;
	struct tap *tap;
	bool whole;

	if (!seconds)
		return;
	tap = sampler_tap(sampler, service);
	whole = wait_until(exchange, now_ns() + seconds * NS_PER_SEC);
	interval = sampler_untap(sampler, tap);
	/* A scraper makes a series of each thread name. */
	if (whole)
		give_profile(exchange,
			     exporter_name(exchange->service->exporter, interval,
					   !service || exchange->config->listen.thread_names));
	else
		pull_say(exchange, MHD_HTTP_SERVICE_UNAVAILABLE, "the profile was cut short");
	interval_free(interval);
}

/* As in Go, it counts from the start, unless the route or the seconds ask for a difference. */
static void serve_history(struct exchange *exchange, enum profile_type type, bool delta)
{
	struct history *history = exporter_history(exchange->service->exporter);
	const char *service = parameter(exchange, "service");
	struct history_mark mark = { 0 };
	uint64_t seconds;

	if (delta || !parameter(exchange, "seconds")) {
		give_profile(exchange, history_give(history, type, service,
						    delta ? &history->shared_marks[type] : &mark));
	} else if ((seconds = read_seconds(exchange))) {
		profile_free(history_give(history, type, service, &mark));
		if (wait_until(exchange, now_ns() + seconds * NS_PER_SEC))
			give_profile(exchange, history_give(history, type, service, &mark));
		else
			pull_say(exchange, MHD_HTTP_SERVICE_UNAVAILABLE,
				 "the profile was cut short");
	}
	vec_free(&mark.values);
}

static bool route_to_history(struct exchange *exchange, const char *name)
{
	for (enum profile_type type = TYPE_BLOCK; type < TYPE_COUNT; type++) {
		const struct type_info *info = &profile_types[type];
		bool delta = info->delta_route && !strcmp(name, info->delta_route);

		if (delta || !strcmp(name, info->route) || !strcmp(name, info->name)) {
			serve_history(exchange, type, delta);
			return true;
		}
	}
	return false;
}

/* The address is the one that the client used, which is one that it can reach. */
static void serve_targets(struct exchange *exchange)
{
	const char *host = MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND,
						       MHD_HTTP_HEADER_HOST);
	json_t *services = exporter_services(exchange->service->exporter), *groups = json_array();

	for (size_t i = 0; i < json_array_size(services); i++) {
		json_t *service = json_array_get(services, i);

		json_array_append_new(
			groups,
			json_pack(
				"{s[o] s{sO sO ss}}", "targets",
				text_json(host && *host ? host : exchange->config->listen.address),
				"labels", PROFILE_LABEL_SERVICE, service, "__param_service",
				service, "__scheme__",
				exchange->config->listen.cert_file ? "https" : "http"));
	}
	give(exchange, "application/json", json_dumps(groups, JSON_COMPACT));
	json_decref(services);
	json_decref(groups);
}

static void serve_metrics(struct exchange *exchange)
{
	json_t *status = service_status(exchange->service);

	give(exchange, "text/plain; version=0.0.4; charset=utf-8", metrics_render(status));
	json_decref(status);
}

/* A sink that is down is no reason for a restart, so it does not count. */
static void serve_health(struct exchange *exchange)
{
	if (sampler_silence_ns(exchange->service->sampler) < SILENCE_MAX_NS)
		pull_say(exchange, MHD_HTTP_OK, "ok");
	else
		pull_say(exchange, MHD_HTTP_SERVICE_UNAVAILABLE, "samples are not being read");
}

void pull_route(struct exchange *exchange, const char *path)
{
	static const struct {
		const char *path;
		void (*serve)(struct exchange *exchange);
	} routes[] = {
		{ PROFILE_ROUTE, serve_profile },
		{ "/targets", serve_targets },
		{ "/metrics", serve_metrics },
		{ PULL_HEALTH_ROUTE, serve_health },
	};

	for (size_t i = 0; i < ARRAY_SIZE(routes); i++) {
		if (!strcmp(path, routes[i].path)) {
			routes[i].serve(exchange);
			return;
		}
	}
	if (starts_with(path, PPROF_ROUTES) &&
	    route_to_history(exchange, path + strlen(PPROF_ROUTES)))
		return;
	pull_say(
		exchange, strcmp(path, "/") ? MHD_HTTP_NOT_FOUND : MHD_HTTP_OK,
		"pyroprof serves:\n  " PROFILE_ROUTE "?seconds=N&service=NAME\n  " PPROF_ROUTES
		"{block,mutex,runqueue,faults,heap,goroutine}?service=NAME\n  /targets\n  /metrics\n  " PULL_HEALTH_ROUTE);
}
