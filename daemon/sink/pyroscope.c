// SPDX-License-Identifier: Apache-2.0
/* The sink for Pyroscope, by its Push API or by /ingest. */
#include <curl/curl.h>
#include <inttypes.h>
#include <jansson.h>

#include "model/labels.h"
#include "sink/http.h"
#include "sink/push.pb-c.h"
#include "sink/slice_profile.h"

#define BOUNDARY "pyroprof-5f0d7a1c93b84e62a7c1d0e8f3b69a24"
#define AS_PPROF "&format=pprof"
#define APP_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./-"

enum pyroscope_api {
	API_PUSH,
	API_INGEST,
};

struct pyroscope_config {
	struct http_config http;
	uint64_t api;
};

static const char *const apis[] = { "push", "ingest", NULL };

#define OWNER struct pyroscope_config
static const struct key keys[] = {
	{ KEY("api", api, CHOICE), .choices = apis },
	{ KEYS_EXTEND(http_keys) },
};
#undef OWNER

static const char *const push_headers[] = { "Content-Type: application/proto",
					    "Connect-Protocol-Version: 1", NULL };
static const char *const ingest_headers[] = { "Content-Type: application/octet-stream", NULL };
static const char *const form_headers[] = { "Content-Type: multipart/form-data; boundary=" BOUNDARY,
					    NULL };

static bool uses_ingest(const struct sink_config *config)
{
	return ((const struct pyroscope_config *)config)->api == API_INGEST;
}

static int pyroscope_finish(struct loading *loading, struct sink_config *config)
{
	((struct http_config *)config)->route = uses_ingest(config) ? INGEST_ROUTE : PUSH_ROUTE;
	return http_config_finish(loading, config);
}

/* Returns the first field of the profile type's id in Grafana, such as "process_cpu". */
static const char *type_name(const Pprof__Profile *message)
{
	static const struct pair by_period[] = {
		{ "cpu", "process_cpu" },
		{ "space", "memory" },
		{ "contentions", "mutex" },
	};
	const Pprof__ValueType *type = message->period_type && message->period_type->type
					       ? message->period_type
					       : message->sample_type[message->n_sample_type - 1];
	const char *name = message->string_table[type->type];

	for (size_t i = 0; i < ARRAY_SIZE(by_period); i++) {
		if (!strcmp(name, by_period[i].name))
			return by_period[i].value;
	}
	return name;
}

/* The series' labels go on their samples, but for those that the request carries @elsewhere. */
static void encode_profile(const struct sink_config *config, struct request *request,
			   const pair_list *elsewhere, byte_vec *out)
{
	struct slice_profile *profile = slice_for_server(&request->slice, config, elsewhere);
	byte_vec packed = { 0 };

	compact_pack(&packed, &profile->compact);
	slice_profile_free(profile);
	request->size = packed.len;
	if (request->size <= request->size_limit)
		bytes_gzip(out, &packed);
	vec_free(&packed);
}

static void encode_push(const struct sink_config *config, struct request *request,
			pair_list *labels)
{
	Push__Request push = PUSH__REQUEST__INIT;
	Push__Series series = PUSH__SERIES__INIT;
	Push__Sample sample = PUSH__SAMPLE__INIT;
	struct arena arena = { 0 };
	byte_vec profile = { 0 };

	encode_profile(config, request, labels, &profile);
	if (!pairs_get(labels, PROFILE_LABEL_TYPE))
		pairs_set(labels, PROFILE_LABEL_TYPE, type_name(request->slice.batch->tables));
	pairs_set(labels, "__delta__", "false");
	series.labels = arena_alloc(&arena, labels->len * sizeof(void *));
	vec_for_each(pair, labels) {
		Push__Label label = PUSH__LABEL__INIT;

		label.name = (char *)pair->name;
		label.value = (char *)pair->value;
		series.labels[series.n_labels++] = arena_copy(&arena, &label, sizeof(label));
	}
	sample.raw_profile = (ProtobufCBinaryData){ profile.len, profile.at };
	series.samples = (Push__Sample *[]){ &sample };
	push.series = (Push__Series *[]){ &series };
	series.n_samples = push.n_series = 1;
	bytes_pack(&request->body, &push.base);
	request->headers = push_headers;
	vec_free(&profile);
	arena_free(&arena);
}

static void add_text(byte_vec *out, const char *text)
{
	vec_append(out, text, strlen(text));
}

#define FORM_PART(name)                                                                         \
	"--" BOUNDARY "\r\nContent-Disposition: form-data; name=\"" name "\"; filename=\"" name \
	"\"\r\n\r\n"

/* Pyroscope would take a block profile for a mutex profile, so a form renames its sample types. */
static void encode_block_form(const struct sink_config *config, struct request *request,
			      const pair_list *elsewhere)
{
	add_text(
		&request->body,
		FORM_PART(
			"sample_type_config") "{\"contentions\":{\"display-name\":\"block_count\"},"
					      "\"delay\":{\"display-name\":\"block_duration\"}}\r\n" FORM_PART(
						      "profile"));
	encode_profile(config, request, elsewhere, &request->body);
	add_text(&request->body, "\r\n--" BOUNDARY "--\r\n");
}

/*
 * The query's name parameter has no quoting, so labels travel inside the profile. The service name
 * has to be in the query, and characters that would end it there become '_'.
 */
static void encode_ingest(const struct sink_config *config, struct request *request,
			  const pair_list *labels)
{
	struct pair names[] = { { PROFILE_LABEL_TYPE, "" }, { PROFILE_LABEL_SERVICE, "" } };
	const pair_list in_query = { names, ARRAY_SIZE(names), 0 };
	const Pprof__Profile *message = request->slice.batch->tables;
	uint64_t start = (uint64_t)message->time_nanos ?: clock_ns(CLOCK_REALTIME);
	char *service = xasprintf("%s", pairs_get(labels, PROFILE_LABEL_SERVICE)), *name, *escaped;
	bool as_form = request->slice.batch->type == TYPE_BLOCK ||
		       !strcmp(pairs_get(labels, PROFILE_LABEL_TYPE) ?: "", "block");

	for (char *at = service; (at = strpbrk(at, ",{}"));)
		*at = '_';
	name = xasprintf(service[strspn(service, APP_LETTERS)] ? "pyroprof{service_name=%s}"
							       : "%s{}",
			 service);
	escaped = curl_easy_escape(NULL, name, 0);
	request->query =
		xasprintf("name=%s&from=%" PRIu64 "&until=%" PRIu64 "%s&spyName=pyroprof", escaped,
			  start / NS_PER_SEC, (start + message->duration_nanos) / NS_PER_SEC,
			  as_form ? "" : AS_PPROF);
	request->headers = as_form ? form_headers : ingest_headers;
	if (as_form)
		encode_block_form(config, request, &in_query);
	else
		encode_profile(config, request, &in_query, &request->body);
	curl_free(escaped);
	free(service);
	free(name);
}

static void pyroscope_encode(const struct sink_config *config, struct request *request)
{
	pair_list labels = slice_shared_labels(&request->slice, config);

	if (uses_ingest(config))
		encode_ingest(config, request, &labels);
	else
		encode_push(config, request, &labels);
	vec_free(&labels);
}

static void pyroscope_encode_nothing(const struct sink_config *config, struct request *request)
{
	request->headers = uses_ingest(config) ? ingest_headers : push_headers;
	request->query = uses_ingest(config) ? xasprintf("format=pprof") : NULL;
}

/*
 * Pyroscope splits a profile into series by its samples' labels. But it reads these labels only
 * from the request, or treats them differently on a sample, and its usage groups match on them.
 */
static bool must_be_shared(const char *name)
{
	return starts_with(name, "__") || starts_with(name, "service_") ||
	       !strcmp(name, LABEL_NAMESPACE) || !strcmp(name, LABEL_CLUSTER) ||
	       !strcmp(name, "profile_id");
}

static bool has_labels_to_share(const pair_list *labels, const pair_list *of)
{
	vec_for_each(label, of) {
		if (must_be_shared(label->name) &&
		    strcmp(pairs_get(labels, label->name) ?: "", label->value) != 0)
			return false;
	}
	return true;
}

static bool pyroscope_may_join(const pair_list *one, const pair_list *other)
{
	return has_labels_to_share(one, other) && has_labels_to_share(other, one);
}

static void classify(const struct http_reply *reply, struct send_result *result)
{
	const char *body = (const char *)reply->body.at;
	json_t *json = json_loads(body, 0, NULL);

	http_classify(reply, json_string_value(json_object_get(json, "message")) ?: body, result);
	json_decref(json);
}

static void pyroscope_send(struct sink_session *session, struct request *const *requests,
			   size_t count)
{
	http_send(session, requests, count, classify);
}

const struct sink_kind pyroscope_sink = {
	.name = "pyroscope",
	.refuses_whole = true,
	.series_per_request = INT_MAX,
	/* Pyroscope also answers 422 or 500 for transient faults of its own. */
	.retry = { .backoff = { 500 * NS_PER_MS, 15 * NS_PER_SEC },
		   .max_attempts = 10,
		   .after_server_error = true },
	.config_size = sizeof(struct pyroscope_config),
	.keys = keys,
	.finish = pyroscope_finish,
	.before_flag = http_config_before_flag,
	.encode = pyroscope_encode,
	.encode_nothing = pyroscope_encode_nothing,
	.may_join = pyroscope_may_join,
	.send = pyroscope_send,
	.close = http_close,
};
