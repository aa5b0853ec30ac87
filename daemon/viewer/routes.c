// SPDX-License-Identifier: Apache-2.0
#include "viewer/routes.h"

#include "base/parse.h"
#include "base/text.h"
#include "report/flamegraph.h"
#include "viewer/labels.h"

#define SECOND_MAX (INT64_MAX / NS_PER_SEC)

struct request {
	struct routes *routes;
	struct MHD_Connection *connection;
	struct reply *reply;
	struct error *error;
};

/* Returns NULL for an empty one too. */
static const char *parameter(const struct request *request, const char *name)
{
	const char *value =
		MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);

	return value && *value ? value : NULL;
}

static int read_kind(const struct request *request, const struct history_kind **kind,
		     size_t *column)
{
	*kind = history_kind(request->routes->history, parameter(request, "profile"));
	if (!*kind)
		return fail(request->error, "no file has that profile type");
	*column = history_column(*kind, parameter(request, "type"));
	return 0;
}

static int read_range(const struct request *request, struct time_range *range)
{
	const char *text = parameter(request, "range"), *dash = text ? strchr(text, '-') : NULL;
	char *start;
	int result;

	if (!text)
		return 0;
	if (!dash)
		return fail(request->error, "range takes START-END, in seconds since the epoch");
	start = xasprintf("%.*s", (int)(dash - text), text);
	result = parse_number("the range's start", start, (struct range){ 1, SECOND_MAX - 1 },
			      &range->since, request->error)
			 ?: parse_number("the range's end", dash + 1,
					 (struct range){ range->since + 1, SECOND_MAX },
					 &range->until, request->error);
	range->since *= NS_PER_SEC;
	range->until *= NS_PER_SEC;
	free(start);
	return result;
}

/* Takes @answer. */
static unsigned int send_json(const struct request *request, json_t *answer)
{
	int result = answer ? json_dumpf(answer, request->reply->body, JSON_COMPACT) : -1;

	json_decref(answer);
	if (result)
		fail(request->error, "out of memory");
	return result ? MHD_HTTP_INTERNAL_SERVER_ERROR : MHD_HTTP_OK;
}

static unsigned int answer_page(const struct request *request)
{
	request->reply->type = "text/html; charset=utf-8";
	flamegraph_write_served(request->reply->body, request->routes->nonce);
	return MHD_HTTP_OK;
}

static unsigned int answer_history(const struct request *request)
{
	struct routes *routes = request->routes;

	if (history_refresh(routes->history, request->error))
		return MHD_HTTP_INTERNAL_SERVER_ERROR;
	return send_json(request, json_pack("{so so}", "title", text_json(routes->title), "kinds",
					    history_describe(routes->history)));
}

static unsigned int answer_over_time(const struct request *request,
				     json_t *(*answer)(struct timelines *,
						       const struct timeline_query *))
{
	struct timeline_query query = { 0 };
	uint64_t buckets;

	if (read_kind(request, &query.kind, &query.column) || read_range(request, &query.range) ||
	    parse_number("buckets", parameter(request, "buckets") ?: "100",
			 (struct range){ 1, TIMELINE_BUCKETS_MAX }, &buckets, request->error))
		return MHD_HTTP_BAD_REQUEST;
	query.buckets = buckets;
	query.labels = parameter(request, "labels") ?: "";
	query.services = parameter(request, "services") ?: "";
	return send_json(request, answer(request->routes->timelines, &query));
}

static unsigned int answer_timeline(const struct request *request)
{
	return answer_over_time(request, timelines_answer);
}

static unsigned int answer_spikes(const struct request *request)
{
	return answer_over_time(request, timelines_spikes);
}

static unsigned int answer_profile(const struct request *request)
{
	struct routes *routes = request->routes;
	struct range_query query = { 0 };
	unsigned int status = MHD_HTTP_OK;

	query.client =
		MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CONNECTION_FD)
			->connect_fd;
	query.may_estimate = parameter(request, "estimate");
	labels_filter(&query.filter, parameter(request, "labels") ?: "");
	if (read_kind(request, &query.kind, &query.column) || read_range(request, &query.range))
		status = MHD_HTTP_BAD_REQUEST;
	else if (range_write(request->reply->body, &routes->ranges, routes->history, &query,
			     request->error))
		status = MHD_HTTP_SERVICE_UNAVAILABLE;
	filter_free(&query.filter);
	return status;
}

static unsigned int answer_progress(const struct request *request)
{
	const struct range_reader *reader = &request->routes->ranges;
	json_int_t done = (json_int_t)__atomic_load_n(&reader->done, __ATOMIC_RELAXED);
	json_int_t files = (json_int_t)__atomic_load_n(&reader->files, __ATOMIC_RELAXED);

	return send_json(request, json_pack("{sI sI}", "done", MIN(done, files), "files", files));
}

static const struct route {
	const char *path;
	unsigned int (*answer)(const struct request *request);
} table[] = {
	{ "/", answer_page },
	{ "/history", answer_history },
	{ "/timeline", answer_timeline },
	{ "/spikes", answer_spikes },
	{ "/profile", answer_profile },
	{ "/progress", answer_progress },
};

unsigned int routes_answer(struct routes *routes, struct MHD_Connection *connection,
			   const char *path, struct reply *reply)
{
	reply->type = "application/json";
	for (size_t i = 0; i < ARRAY_SIZE(table); i++) {
		if (!strcmp(path, table[i].path))
			return table[i].answer(
				&(struct request){ routes, connection, reply, &reply->error });
	}
	fail(&reply->error, "there is no such page");
	return MHD_HTTP_NOT_FOUND;
}
