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

struct transfer {
	CURL *curl;
	VEC(char) line;
	api_handler *handler;
	void *context;
	struct error *error;
	int verdict; /* the handler's, or -1 */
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

static long status_of(const struct transfer *transfer)
{
	long status = 0;

	curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
	return status;
}

static void finish_line(struct transfer *transfer)
{
	json_t *document = json_loadb(transfer->line.at, transfer->line.len, JSON_ALLOW_NUL, NULL);

	if (!document)
		transfer->verdict = fail(transfer->error, "its reply is not JSON (check --server)");
	else
		transfer->verdict = transfer->handler(transfer->context, document, transfer->error);
	transfer->line.len = 0;
	json_decref(document);
}

static size_t on_body(char *bytes, size_t one, size_t size, void *context)
{
	struct transfer *transfer = context;
	bool good = status_of(transfer) == 200;

	(void)one;
	for (size_t i = 0; i < size && !transfer->verdict; i++) {
		vec_push(&transfer->line, bytes[i]);
		if (transfer->line.len > DOCUMENT_MAX)
			transfer->verdict =
				fail(transfer->error, "its reply is over the limit of %zu bytes",
				     DOCUMENT_MAX);
		else if (good && bytes[i] == '\n')
			finish_line(transfer);
	}
	return transfer->verdict ? 0 : size;
}

/* The API server gives seconds, and never a date. */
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

static int explain_refusal(struct transfer *transfer)
{
	json_t *body = json_loadb(transfer->line.at, transfer->line.len, 0, NULL);
	int status = (int)status_of(transfer);

	fail(transfer->error, "HTTP %d: %.300s%s", status,
	     json_text(body, "message", NULL) ?: "no reason",
	     status == 401 || status == 403 ? " (check the service account and its role)" : "");
	json_decref(body);
	return status;
}

static int perform(struct transfer *transfer)
{
	char cause[CURL_ERROR_SIZE] = "";
	CURLcode code;

	curl_easy_setopt(transfer->curl, CURLOPT_ERRORBUFFER, cause);
	code = curl_easy_perform(transfer->curl);
	curl_easy_setopt(transfer->curl, CURLOPT_ERRORBUFFER, NULL);
	if (transfer->verdict)
		return MIN(transfer->verdict, 0);
	if (code)
		return fail(transfer->error, "%s", *cause ? cause : curl_easy_strerror(code));
	if (status_of(transfer) != 200)
		return explain_refusal(transfer);
	if (transfer->line.len)
		finish_line(transfer);
	return MIN(transfer->verdict, 0);
}

int api_get(struct api *api, const char *path, api_handler *handler, void *context,
	    struct error *error)
{
	struct transfer transfer = { .handler = handler, .context = context, .error = error };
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
	transfer.curl = curl_easy_init();
	curl_easy_setopt(transfer.curl, CURLOPT_URL,
			 arena_adopt(&arena, xasprintf("%s%s", api->server, path)));
	curl_easy_setopt(transfer.curl, CURLOPT_HTTPHEADER, headers);
	/* The server indents its JSON for an agent that looks like curl or a browser. */
	curl_easy_setopt(transfer.curl, CURLOPT_USERAGENT, "pyroprof-sidecar/" PYROPROF_VERSION);
	curl_easy_setopt(transfer.curl, CURLOPT_CAINFO, api->ca_file);
	curl_easy_setopt(transfer.curl, CURLOPT_CAPATH, NULL);
	curl_easy_setopt(transfer.curl, CURLOPT_CONNECTTIMEOUT, (long)REQUEST_SECONDS);
	curl_easy_setopt(transfer.curl, CURLOPT_TIMEOUT, seconds);
	curl_easy_setopt(transfer.curl, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(transfer.curl, CURLOPT_WRITEFUNCTION, on_body);
	curl_easy_setopt(transfer.curl, CURLOPT_WRITEDATA, &transfer);
	curl_easy_setopt(transfer.curl, CURLOPT_HEADERFUNCTION, on_header);
	curl_easy_setopt(transfer.curl, CURLOPT_HEADERDATA, api);
	result = perform(&transfer);
	curl_easy_cleanup(transfer.curl);
	curl_slist_free_all(headers);
	vec_free(&transfer.line);
	arena_free(&arena);
	return result;
}
