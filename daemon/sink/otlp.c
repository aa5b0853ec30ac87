// SPDX-License-Identifier: Apache-2.0
/* The sink for OTLP, over HTTP/protobuf or gRPC. */
#include <arpa/inet.h>
#include <limits.h>
#include <resolv.h>
#include <stdio.h>

#include "sink/curl_compat.h"
#include "sink/http.h"
#include "sink/otlp.pb-c.h"
#include "sink/otlp_config.h"
#include "sink/otlp_encode.h"

#define GRPC_PREFIX_SIZE 5 /* a compression flag, and the message's length */

static int otlp_check(const struct sink_config *config, struct error *error)
{
	if (((const struct http_config *)config)->grpc && !CURL_HAS_HTTP2)
		return fail(error,
			    "this libcurl has no HTTP/2, which gRPC needs (use http/protobuf)");
	return 0;
}

static void wrap(const struct sink_config *sink, const byte_vec *packed, struct request *request)
{
	static const char *const headers[2][2][4] = {
		{ { "Content-Type: application/x-protobuf" },
		  { "Content-Type: application/x-protobuf", "Content-Encoding: gzip" } },
		{ { "content-type: application/grpc", "te: trailers" },
		  { "content-type: application/grpc", "te: trailers", "grpc-encoding: gzip" } },
	};
	const struct otlp_config *config = (const struct otlp_config *)sink;
	bool gzip = config->compression != COMPRESSION_NONE, grpc = config->http.grpc;
	byte_vec *out = &request->body;

	request->headers = headers[grpc][gzip];
	vec_append(out, (uint8_t[GRPC_PREFIX_SIZE]){ gzip }, grpc ? GRPC_PREFIX_SIZE : 0);
	if (gzip)
		bytes_gzip(out, packed);
	else
		vec_append(out, packed->at, packed->len);
	if (grpc)
		memcpy(out->at + 1, &(uint32_t){ htonl(out->len - GRPC_PREFIX_SIZE) }, 4);
}

static void otlp_encode_body(const struct sink_config *config, struct request *request)
{
	byte_vec packed = { 0 };

	otlp_encode(&packed, &request->slice, config);
	request->size = packed.len;
	if (packed.len && request->size <= request->size_limit)
		wrap(config, &packed, request);
	vec_free(&packed);
}

static void otlp_encode_nothing(const struct sink_config *config, struct request *request)
{
	wrap(config, &(byte_vec){ 0 }, request);
}

/* Before 1.3, protobuf-c crashes if it is asked to free NULL. */
static void free_message(void *message)
{
	if (message)
		protobuf_c_message_free_unpacked(message, NULL);
}

/* OTLP forbids retrying a partial success. If it rejects nothing, its message is a warning. */
static void classify_partial_success(const struct http_reply *reply, const uint8_t *bytes,
				     size_t size, struct send_result *result)
{
	Otlp__Response *response = otlp__response__unpack(NULL, size, bytes);
	const Otlp__PartialSuccess *partial = response ? response->partial_success : NULL;

	if (partial && partial->rejected_profiles > 0) {
		result->status = SEND_REFUSED;
		http_explain(reply, "rejected in a partial success", partial->error_message ?: "",
			     result);
	} else if (partial && partial->error_message && *partial->error_message) {
		http_explain(reply, "accepted with a warning", partial->error_message, result);
	}
	free_message(response);
}

static void classify_http(const struct http_reply *reply, struct send_result *result)
{
	Otlp__Status *status = NULL;

	if (reply->status >= 300 && strstr(reply->type, "protobuf"))
		status = otlp__status__unpack(NULL, reply->body.len, reply->body.at);
	http_classify(reply, status && status->message ? status->message : (char *)reply->body.at,
		      result);
	if (result->status == SEND_OK)
		classify_partial_success(reply, reply->body.at, reply->body.len, result);
	free_message(status);
}

static uint64_t read_retry_info(const char *details)
{
	char *padded = xasprintf("%s%.*s", details, (int)(-strlen(details) % 4), "===");
	uint8_t *bytes = xzalloc(strlen(padded) + 1);
	int size = b64_pton(padded, bytes, strlen(padded) + 1);
	Otlp__Status *status = otlp__status__unpack(NULL, MAX(size, 0), bytes);
	uint64_t delay = 0;

	for (size_t i = 0; status && i < status->n_details; i++) {
		const Otlp__Any *any = status->details[i];
		Otlp__RetryInfo *info;

		if (!ends_with(any->type_url ?: "", "/google.rpc.RetryInfo"))
			continue;
		info = otlp__retry_info__unpack(NULL, any->value.len, any->value.data);
		if (info && info->retry_delay)
			delay = MIN(MAX(info->retry_delay->seconds, 0), INT_MAX) * NS_PER_SEC +
				MAX(info->retry_delay->nanos, 0);
		free_message(info);
	}
	free_message(status);
	free(padded);
	free(bytes);
	return delay;
}

/* A server may compress its reply if the request was compressed. */
static void classify_grpc_success(const struct http_reply *reply, struct send_result *result)
{
	const byte_vec *body = &reply->body;
	byte_vec message = { 0 };

	if (body->len <= GRPC_PREFIX_SIZE)
		return;
	if (body->at[0])
		bytes_gunzip(&message, body->at + GRPC_PREFIX_SIZE, body->len - GRPC_PREFIX_SIZE,
			     64 * KIB);
	else
		vec_append(&message, body->at + GRPC_PREFIX_SIZE, body->len - GRPC_PREFIX_SIZE);
	classify_partial_success(reply, message.at, message.len, result);
	vec_free(&message);
}

/* Indexed by gRPC status code. */
static const struct grpc_code {
	const char *name;
	enum send_status status;
} grpc_codes[] = {
	{ "ok", SEND_OK },
	{ "cancelled", SEND_UNAVAILABLE },
	{ "unknown", SEND_REFUSED },
	{ "invalid argument", SEND_REFUSED },
	{ "deadline exceeded", SEND_UNAVAILABLE },
	{ "not found", SEND_MISCONFIGURED },
	{ "already exists", SEND_REFUSED },
	{ "permission denied (check the credentials)", SEND_MISCONFIGURED },
	{ "resource exhausted", SEND_THROTTLED },
	{ "failed precondition", SEND_REFUSED },
	{ "aborted", SEND_UNAVAILABLE },
	{ "out of range", SEND_UNAVAILABLE },
	{ "unimplemented (give the Collector a profiles pipeline)", SEND_MISCONFIGURED },
	{ "internal", SEND_REFUSED },
	{ "unavailable", SEND_UNAVAILABLE },
	{ "data loss", SEND_UNAVAILABLE },
	{ "unauthenticated (check the credentials)", SEND_MISCONFIGURED },
};

static void classify_grpc(const struct http_reply *reply, struct send_result *result)
{
	unsigned long number = strtoul(reply->grpc_status, NULL, 10);
	const struct grpc_code *code = &grpc_codes[number < ARRAY_SIZE(grpc_codes) ? number : 2];
	char lead[96], *message;

	if (!*reply->grpc_status) {
		http_classify(reply, (char *)reply->body.at, result);
		if (result->status == SEND_OK || result->status == SEND_REFUSED) {
			result->status = SEND_MISCONFIGURED;
			fail(&result->reason,
			     "HTTP %ld with no gRPC status (check the port and the protocol)",
			     reply->status);
		}
		return;
	}
	if (code->status == SEND_OK) {
		classify_grpc_success(reply, result);
		return;
	}
	message = curl_easy_unescape(NULL, reply->grpc_message, 0, NULL);
	result->status = http_status_in(message) ?: code->status;
	result->excess_labels = http_excess_labels(message);
	result->retry_after_ns = read_retry_info(reply->grpc_details);
	snprintf(lead, sizeof(lead), "gRPC status %lu, %s", number, code->name);
	http_explain(reply, lead, message, result);
	curl_free(message);
}

static void otlp_send(struct sink_session *session, struct request *const *requests, size_t count)
{
	bool grpc = ((const struct http_config *)session->config)->grpc;

	http_send(session, requests, count, grpc ? classify_grpc : classify_http);
}

const struct sink_kind otlp_sink = {
	.name = "otlp",
	.takes_executable = true,
	/* Pyroscope's own OTLP route may store part of a request, and does not say which. */
	.series_per_request = 1,
	/* OTLP forbids a retry after a 500: another exporter may have taken the data. */
	.retry = { .backoff = { 500 * NS_PER_MS, 15 * NS_PER_SEC },
		   .max_attempts = 10,
		   .after_server_error = false },
	.config_size = sizeof(struct otlp_config),
	.keys = otlp_keys,
	.finish = otlp_config_finish,
	.before_flag = http_config_before_flag,
	.is_in_environment = otlp_is_in_environment,
	.check = otlp_check,
	.encode = otlp_encode_body,
	.encode_nothing = otlp_encode_nothing,
	.count_columns = otlp_count_columns,
	.send = otlp_send,
	.close = http_close,
};
