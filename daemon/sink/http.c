// SPDX-License-Identifier: Apache-2.0
#include "sink/http.h"

#include <ctype.h>
#include <resolv.h>
#include <stdio.h>

#include "sink/curl_compat.h"

#define REPLY_MAX (64 * KIB)
#define SECRET_MIN 4 /* hiding a shorter secret would only garble a message */
#define ABORT_POLL_MS 100

/* One request and its reply. */
struct http_transfer {
	const struct http_config *config;
	CURL *curl; /* NULL if the request could not be made */
	CURLcode code;
	char curl_error[CURL_ERROR_SIZE];
	struct arena arena;
	struct curl_slist *headers;
	struct http_reply reply;
	size_t header_bytes;
};

static size_t on_body(char *bytes, size_t one, size_t size, void *context)
{
	struct http_transfer *transfer = context;

	(void)one;
	vec_append(&transfer->reply.body, bytes, MIN(size, REPLY_MAX - transfer->reply.body.len));
	return size;
}

/* libcurl calls this for trailers too. */
static size_t on_header(char *bytes, size_t one, size_t size, void *context)
{
	struct http_transfer *transfer = context;
	struct http_reply *reply = &transfer->reply;
	const struct {
		const char *name, **value;
	} wanted[] = {
		{ "content-type:", &reply->type },
		{ "retry-after:", &reply->retry_after },
		{ "grpc-status:", &reply->grpc_status },
		{ "grpc-message:", &reply->grpc_message },
		{ "grpc-status-details-bin:", &reply->grpc_details },
	};
	size_t end = size;

	(void)one;
	transfer->header_bytes += size;
	while (end && isspace((uint8_t)bytes[end - 1]))
		end--;
	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
		size_t length = strlen(wanted[i].name);
		char *value;

		if (end < length || strncasecmp(bytes, wanted[i].name, length) != 0)
			continue;
		value = memcpy(arena_alloc(&transfer->arena, end + 1), bytes + length,
			       end - length);
		*wanted[i].value = value + strspn(value, " \t");
	}
	return transfer->header_bytes > 16 * REPLY_MAX ? 0 : size;
}

/* Helpers are started from other threads at any moment, and must not inherit a connection. */
static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
	(void)context, (void)purpose;
	return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

static void open_handle(struct http_transfer *transfer)
{
	const struct http_config *config = transfer->config;
	CURL *curl = transfer->curl = curl_easy_init();

	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "pyroprof/" PYROPROF_VERSION);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->curl_error);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)(config->timeout_ns / NS_PER_MS));
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
	curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
	curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
	curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_socket);
	curl_easy_setopt(curl, CURLOPT_SSLCERT, config->cert_file);
	curl_easy_setopt(curl, CURLOPT_SSLKEY, config->key_file);
	curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, config->skip_verify ? 0L : 1L);
	curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, config->skip_verify ? 0L : 2L);
	if (config->ca_file) {
		curl_easy_setopt(curl, CURLOPT_CAINFO, config->ca_file);
		curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
	}
	if (config->proxy) {
		curl_easy_setopt(curl, CURLOPT_PROXY, config->proxy);
		curl_easy_setopt(curl, CURLOPT_NOPROXY, "");
	}
}

static void hide(struct http_transfer *transfer, const char *secret, size_t length)
{
	if (length >= SECRET_MIN)
		vec_push(&transfer->reply.secrets,
			 arena_adopt(&transfer->arena, xasprintf("%.*s", (int)length, secret)));
}

static const char *base64(struct http_transfer *transfer, const char *text)
{
	size_t size = strlen(text) * 2 + 8;
	char *encoded = arena_alloc(&transfer->arena, size);

	b64_ntop((const uint8_t *)text, strlen(text), encoded, size);
	return encoded;
}

static void hide_in_url(struct http_transfer *transfer, const char *url)
{
	const char *start = strstr(url, "://") ? strstr(url, "://") + 3 : url;
	const char *at = strrchr(start, '@'), *colon = strchr(start, ':');

	if (at) {
		char *both = xasprintf("%.*s", (int)(at - start), start);
		const char *encoded = base64(transfer, both);

		hide(transfer, encoded, strlen(encoded));
		start = colon && colon < at ? colon + 1 : start;
		hide(transfer, start, at - start);
		free(both);
	}
	for (const char *value = strchr(url, '?'); value && (value = strchr(value + 1, '='));)
		hide(transfer, value + 1, strcspn(value + 1, "&"));
}

static void add_header(struct http_transfer *transfer, const char *name, const char *scheme,
		       const char *value)
{
	char *line = xasprintf("%s: %s%s", name, scheme, value);

	transfer->headers = curl_slist_append(transfer->headers, line);
	free(line);
}

static void add_secret_header(struct http_transfer *transfer, const char *name, const char *scheme,
			      const char *value)
{
	const char *last_word = strrchr(value, ' ') ? strrchr(value, ' ') + 1 : value;

	add_header(transfer, name, scheme, value);
	hide(transfer, value, strlen(value));
	hide(transfer, last_word, strlen(last_word));
}

static int check_proxy(const struct http_transfer *transfer, struct error *error)
{
	static const char *const variables[] = { "https_proxy", "HTTPS_PROXY", "all_proxy",
						 "ALL_PROXY" };

	if (!transfer->reply.secrets.len || transfer->config->proxy ||
	    strncasecmp(transfer->config->sink.destination, "https:", 6) != 0 ||
	    !CURL_SHOWS_HEADERS_TO_PROXY)
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
		if (*(getenv(variables[i]) ?: ""))
			return fail(
				error,
				"this libcurl would show the credentials to the proxy in %s (unset that, or trust it by setting the sink's proxy)",
				variables[i]);
	}
	return 0;
}

static int add_credentials(struct http_transfer *transfer, struct error *error)
{
	const struct http_config *config = transfer->config;
	const char *token, *password, *value;

	if (secret_read(config->token, &transfer->arena, &token, error) ||
	    secret_read(config->password, &transfer->arena, &password, error))
		return -1;
	if (token)
		add_secret_header(transfer, "Authorization", "Bearer ", token);
	if (config->sink.username) {
		value = arena_adopt(&transfer->arena,
				    xasprintf("%s:%s", config->sink.username, password ?: ""));
		add_secret_header(transfer, "Authorization", "Basic ", base64(transfer, value));
		hide(transfer, password, password ? strlen(password) : 0);
	}
	if (config->sink.tenant)
		add_header(transfer, "X-Scope-OrgID", "", config->sink.tenant);
	vec_for_each(header, &config->headers)
		add_secret_header(transfer, header->name, "", header->value);
	vec_for_each(header, &config->header_files) {
		if (secret_read((struct secret){ .file = header->value }, &transfer->arena, &value,
				error))
			return -1;
		add_secret_header(transfer, header->name, "", value);
	}
	hide_in_url(transfer, config->sink.destination);
	hide_in_url(transfer, config->proxy ?: "");
	return check_proxy(transfer, error);
}

static const char *make_url(struct http_transfer *transfer, const char *query)
{
	const char *url = transfer->config->sink.destination, *route = transfer->config->route;
	const char *own_query = url + strcspn(url, "?");
	int length = (int)(own_query - url);

	while (*route && url[length - 1] == '/')
		length--;
	return arena_adopt(&transfer->arena,
			   xasprintf("%.*s%s%s%s%s", length, url, route, own_query,
				     query ? (*own_query ? "&" : "?") : "", query ?: ""));
}

static void choose_grpc(CURL *curl, bool cleartext)
{
	curl_easy_setopt(
		curl, CURLOPT_HTTP_VERSION,
		(long)(cleartext ? CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE : CURL_HTTP_VERSION_2TLS));
	curl_easy_setopt(curl, CURLOPT_HTTPPROXYTUNNEL, 1L);
	if (cleartext && !CURL_REUSES_CLEARTEXT_HTTP2)
		curl_easy_setopt(curl, CURLOPT_FORBID_REUSE, 1L);
}

/* The multi handle keeps the connections. Each carries one request at a time, even in HTTP/2. */
static CURLM *open_multi(const struct sink_config *config)
{
	CURLM *multi = curl_multi_init();

	curl_multi_setopt(multi, CURLMOPT_PIPELINING, 0L);
	curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, (long)config->max_connections);
	return multi;
}

static void begin(struct sink_session *session, struct http_transfer *transfer,
		  struct request *request)
{
	CURL *curl;

	if (add_credentials(transfer, &request->result.reason)) {
		request->result.status = SEND_MISCONFIGURED;
		return;
	}
	for (const char *const *header = request->headers; *header; header++)
		transfer->headers = curl_slist_append(transfer->headers, *header);
	transfer->headers = curl_slist_append(transfer->headers, "Expect:");
	open_handle(transfer);
	curl = transfer->curl;
	if (transfer->config->grpc)
		choose_grpc(curl, !strncasecmp(transfer->config->sink.destination, "http:", 5));
	curl_easy_setopt(curl, CURLOPT_PRIVATE, transfer);
	curl_easy_setopt(curl, CURLOPT_URL, make_url(transfer, request->query));
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, transfer->headers);
	curl_easy_setopt(curl, CURLOPT_POSTFIELDS, (void *)request->body.at);
	curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.len);
	/* Not sooner: libcurl 7.29 crashes on closing a multi handle that was never used. */
	session->state = session->state ?: open_multi(session->config);
	curl_multi_add_handle(session->state, curl);
}

static void run_transfers(CURLM *multi, const bool *abort)
{
	/* With no descriptor at all, as during a DNS lookup, libcurl would not wait. */
	struct curl_waitfd none = { .fd = CURL_SOCKET_BAD };
	const CURLMsg *message;
	int count;

	while (!curl_multi_perform(multi, &count) && count &&
	       !__atomic_load_n(abort, __ATOMIC_RELAXED))
		curl_multi_wait(multi, &none, 1, ABORT_POLL_MS, NULL);
	while ((message = curl_multi_info_read(multi, &count))) {
		char *transfer;

		curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
		((struct http_transfer *)transfer)->code = message->data.result;
	}
}

/* Sets @result, and returns whether the server replied. */
static bool read_result(struct http_transfer *transfer, http_classifier *classify,
			struct send_result *result)
{
	struct http_reply *reply = &transfer->reply;
	CURLcode code = transfer->code;
	bool tls = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CERTPROBLEM ||
		   code == CURLE_SSL_CACERT_BADFILE || CURL_IS_UNKNOWN_AUTHORITY(code);

	curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &reply->status);
	vec_reserve(&reply->body, 1);
	reply->body.at[reply->body.len] = '\0';
	/* A server may reply and hang up before it has read the whole request. */
	if (!code || (transfer->config->grpc ? *reply->grpc_status : reply->status >= 200)) {
		classify(reply, result);
		return true;
	}
	result->status = tls || code == CURLE_URL_MALFORMAT ? SEND_MISCONFIGURED : SEND_UNAVAILABLE;
	http_explain(reply, tls ? "TLS failed (check ca_file, cert_file and key_file)" : "no reply",
		     *transfer->curl_error ? transfer->curl_error : curl_easy_strerror(code),
		     result);
	return false;
}

static void end(CURLM *multi, struct http_transfer *transfer)
{
	if (transfer->curl)
		curl_multi_remove_handle(multi, transfer->curl);
	curl_easy_cleanup(transfer->curl);
	curl_slist_free_all(transfer->headers);
	vec_free(&transfer->reply.secrets);
	vec_free(&transfer->reply.body);
	arena_free(&transfer->arena);
}

void http_send(struct sink_session *session, struct request *const *requests, size_t count,
	       http_classifier *classify)
{
	struct http_transfer *transfers = xreallocarray(NULL, count, sizeof(*transfers));
	bool all_replied = true;

	for (size_t i = 0; i < count; i++) {
		transfers[i] = (struct http_transfer){
			.config = (const struct http_config *)session->config,
			.code = CURLE_ABORTED_BY_CALLBACK,
			.reply = { 0, { 0 }, "", "", "", "", "", { 0 } },
		};
		begin(session, &transfers[i], requests[i]);
	}
	if (session->state)
		run_transfers(session->state, session->abort);
	for (size_t i = 0; i < count; i++) {
		if (requests[i]->result.status != SEND_MISCONFIGURED)
			all_replied &= read_result(&transfers[i], classify, &requests[i]->result);
		end(session->state, &transfers[i]);
	}
	free(transfers);
	if (all_replied)
		return;
	/* The handle caches certificates and addresses, either of which may have changed. */
	curl_multi_cleanup(session->state);
	session->state = NULL;
}

void http_close(void *state)
{
	curl_multi_cleanup(state);
}
