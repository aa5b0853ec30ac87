// SPDX-License-Identifier: Apache-2.0
#include "api.h"

#include <curl/curl.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/secret.h"
#include "base/vec.h"

#define DOCUMENT_MAX (64 * MIB)
#define REQUEST_SECONDS 30
#define RETRY_AFTER "retry-after:"
#define RETRY_AFTER_MAX 3600

struct api_call {
	CURL *curl;
	VEC(char) line;
	api_handler *handler;
	void *context;
	struct error *error;
	int result; /* the handler's last result, or -1 */
};

const char *json_text(const json_t *json, ...)
{
	va_list keys;

	va_start(keys, json);
	for (const char *key; (key = va_arg(keys, const char *));)
		json = json_object_get(json, key);
	va_end(keys);
	return json_string_value(json);
}

static long status_of(const struct api_call *call)
{
	long status = 0;

	curl_easy_getinfo(call->curl, CURLINFO_RESPONSE_CODE, &status);
	return status;
}

static void finish_line(struct api_call *call)
{
	json_t *document = json_loadb(call->line.at, call->line.len, JSON_ALLOW_NUL, NULL);

	if (!document)
		call->result = fail(call->error, "its reply is not JSON (check --server)");
	else
		call->result = call->handler(call->context, document, call->error);
	call->line.len = 0;
	json_decref(document);
}

static size_t on_body(char *bytes, size_t one, size_t size, void *context)
{
	struct api_call *call = context;
	bool good = status_of(call) == 200;

	(void)one;
	for (size_t i = 0; i < size && !call->result; i++) {
		vec_push(&call->line, bytes[i]);
		if (call->line.len > DOCUMENT_MAX)
			call->result = fail(call->error, "its reply is over the limit of %zu bytes",
					    DOCUMENT_MAX);
		else if (good && bytes[i] == '\n')
			finish_line(call);
	}
	return call->result ? 0 : size;
}

/* Reads Retry-After, which the API server always gives in seconds, and never as a date. */
static size_t on_header(char *bytes, size_t one, size_t size, void *context)
{
	struct api *api = context;
	char line[64];

	(void)one;
	snprintf(line, sizeof(line), "%.*s", (int)size, bytes);
	if (!strncasecmp(line, RETRY_AFTER, strlen(RETRY_AFTER)))
		api->retry_after =
			MIN(strtoul(line + strlen(RETRY_AFTER), NULL, 10), RETRY_AFTER_MAX);
	return size;
}

static int explain_refusal(struct api_call *call)
{
	json_t *body = json_loadb(call->line.at, call->line.len, 0, NULL);
	int status = (int)status_of(call);

	fail(call->error, "HTTP %d: %.300s%s", status,
	     json_text(body, "message", NULL) ?: "no reason",
	     status == 401 || status == 403 ? " (check the service account and its role)" : "");
	json_decref(body);
	return status;
}

static int perform(struct api_call *call)
{
	char cause[CURL_ERROR_SIZE] = "";
	CURLcode code;

	curl_easy_setopt(call->curl, CURLOPT_ERRORBUFFER, cause);
	code = curl_easy_perform(call->curl);
	curl_easy_setopt(call->curl, CURLOPT_ERRORBUFFER, NULL);
	if (call->result)
		return MIN(call->result, 0);
	if (code)
		return fail(call->error, "%s", *cause ? cause : curl_easy_strerror(code));
	if (status_of(call) != 200)
		return explain_refusal(call);
	if (call->line.len)
		finish_line(call);
	return MIN(call->result, 0);
}

int api_get(struct api *api, const char *path, api_handler *handler, void *context,
	    struct error *error)
{
	struct api_call call = { .handler = handler, .context = context, .error = error };
	long seconds = REQUEST_SECONDS + (strstr(path, "watch=") ? API_WATCH_SECONDS : 0);
	struct arena arena = { 0 };
	struct curl_slist *headers;
	const char *token;
	int result;

	api->retry_after = 0;
	if (secret_read((struct secret){ .file = api->token_file }, &arena, &token, error)) {
		arena_free(&arena);
		return -1;
	}
	headers = curl_slist_append(
		NULL, arena_adopt(&arena, xasprintf("Authorization: Bearer %s", token)));
	call.curl = curl_easy_init();
	curl_easy_setopt(call.curl, CURLOPT_URL,
			 arena_adopt(&arena, xasprintf("%s%s", api->server, path)));
	curl_easy_setopt(call.curl, CURLOPT_HTTPHEADER, headers);
	/* The server indents its JSON for an agent that looks like curl or a browser. */
	curl_easy_setopt(call.curl, CURLOPT_USERAGENT, "pyroprof-sidecar/" PYROPROF_VERSION);
	curl_easy_setopt(call.curl, CURLOPT_CAINFO, api->ca_file);
	curl_easy_setopt(call.curl, CURLOPT_CAPATH, NULL);
	curl_easy_setopt(call.curl, CURLOPT_CONNECTTIMEOUT, (long)REQUEST_SECONDS);
	curl_easy_setopt(call.curl, CURLOPT_TIMEOUT, seconds);
	curl_easy_setopt(call.curl, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(call.curl, CURLOPT_WRITEFUNCTION, on_body);
	curl_easy_setopt(call.curl, CURLOPT_WRITEDATA, &call);
	curl_easy_setopt(call.curl, CURLOPT_HEADERFUNCTION, on_header);
	curl_easy_setopt(call.curl, CURLOPT_HEADERDATA, api);
	result = perform(&call);
	curl_easy_cleanup(call.curl);
	curl_slist_free_all(headers);
	vec_free(&call.line);
	arena_free(&arena);
	return result;
}
