// SPDX-License-Identifier: Apache-2.0
#include "sink/http_config.h"

#include <limits.h>

#include "base/url.h"

#define DEFAULT_TIMEOUT_NS (10 * NS_PER_SEC)

#define OWNER struct http_config
const struct key http_keys[] = {
	{ KEY("url", sink.destination, URL) },
	{ KEY("tenant", sink.tenant, TEXT) },
	{ KEY("bearer_token", token.text, TEXT) },
	{ KEY("bearer_token_file", token.file, PATH) },
	{ KEY("username", sink.username, TEXT) },
	{ KEY("password", password.text, TEXT) },
	{ KEY("password_file", password.file, PATH) },
	{ KEY("headers", headers, HEADERS) },
	{ KEY("header_files", header_files, HEADER_FILES) },
	{ KEY("ca_file", ca_file, PATH) },
	{ KEY("cert_file", cert_file, PATH) },
	{ KEY("key_file", key_file, PATH) },
	{ KEY("insecure_skip_verify", skip_verify, FLAG) },
	{ KEY("proxy", proxy, TEXT) },
	{ KEY("thread_names", sink.thread_names, FLAG) },
	{ KEY("omit_trace_ids", sink.no_trace_ids, FLAG) },
	{ KEY("timeout", timeout_ns, DURATION), .range = { 10 * NS_PER_MS, 60 * MINUTE_NS } },
	{ KEY("max_samples", sink.max_samples, NUMBER), .range = { 1, INT_MAX } },
	{ KEY("max_request_size", sink.max_request_size, SIZE), .range = { KIB, 256 * MIB } },
	{ KEY("max_depth", sink.max_depth, NUMBER), .range = { 2, INT_MAX } },
	{ KEY("max_attempts", sink.retry.max_attempts, NUMBER), .range = { 1, INT_MAX } },
	{ KEY("max_connections", sink.max_connections, NUMBER), .range = { 1, 256 } },
	{ KEY("series_per_request", sink.series_per_request, NUMBER), .range = { 1, INT_MAX } },
	{ KEYS_EXTEND(sink_keys) },
};
#undef OWNER

/* Routes that users paste from another agent's config, and the settings that send there. */
static const struct known_route {
	const char *path, *settings;
} known_routes[] = {
	{ PUSH_ROUTE, "type: pyroscope and api: push" },
	{ INGEST_ROUTE, "type: pyroscope and api: ingest" },
	{ OTLP_HTTP_ROUTE, "type: otlp and protocol: http/protobuf" },
	{ OTLP_GRPC_ROUTE, "type: otlp and protocol: grpc" },
	{ "/v1experimental/profiles", NULL },
	{ "/v1/profiles", NULL },
	{ "/v1/traces", NULL },
	{ "/v1/metrics", NULL },
	{ "/v1/logs", NULL },
};

static int check_route(const struct http_config *config, struct error *error)
{
	char *path = url_path(config->sink.destination);
	const struct known_route *found = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(known_routes); i++) {
		if (ends_with(path, known_routes[i].path))
			found = &known_routes[i];
	}
	free(path);
	if (!found || !*config->route)
		return 0;
	if (!strcmp(found->path, config->route))
		return fail(
			error,
			"its url already ends in the route %s, which is added to it (remove the route)",
			found->path);
	return fail(
		error,
		"its url already ends in the route %s, but it sends to %s (remove the route%s%s)",
		found->path, config->route, found->settings ? ", or set " : "",
		found->settings ?: "");
}

static int check_credentials(const struct http_config *config, struct error *error)
{
	bool token = config->token.text || config->token.file;
	bool password = config->password.text || config->password.file;

	if (token && (config->sink.username || password))
		return fail(error, "it has a bearer token and basic authentication (keep one)");
	if (password && !config->sink.username)
		return fail(error, "it has a password and no username");
	if (config->key_file && !config->cert_file)
		return fail(error, "it has a key_file and no cert_file");
	vec_for_each(header, &config->header_files) {
		struct secret secret = { pairs_get(&config->headers, header->name), header->value };

		if (secret.text)
			return fail(error, "%s is in headers and in header_files (keep one)",
				    header->name);
		if (secret_check(header->name, secret, error))
			return -1;
	}
	return secret_check("bearer_token", config->token, error) ||
	       secret_check("password", config->password, error) ||
	       schema_check_file("ca_file", config->ca_file, error) ||
	       schema_check_file("cert_file", config->cert_file, error) ||
	       schema_check_file("key_file", config->key_file, error);
}

int http_config_finish(struct loading *loading, struct sink_config *sink)
{
	struct http_config *config = (struct http_config *)sink;

	config->timeout_ns = config->timeout_ns ?: DEFAULT_TIMEOUT_NS;
	if (!sink->destination)
		return fail(loading->error, "it needs a url");
	return check_route(config, loading->error) ||
	       (config->proxy && url_check_port("its proxy", config->proxy, loading->error)) ||
	       check_credentials(config, loading->error);
}

/* The config file's credentials are meant only for the server that it names. */
static void withhold_credentials(struct http_config *config, const char *flag)
{
	if (config->token.text || config->token.file || config->sink.username ||
	    config->cert_file || config->headers.len || config->header_files.len)
		log_warning(
			"%s names another server than the config's sink %s, so it gets none of that sink's credentials or headers (give them by flag, or change the config)",
			flag, config->sink.name);
	config->token = config->password = (struct secret){ 0 };
	config->sink.username = config->cert_file = config->key_file = NULL;
	config->headers.len = config->header_files.len = 0;
}

/* A secret given by a flag replaces the config's, whether that was inline or in a file. */
void http_config_before_flag(struct sink_config *sink, const char *flag, const char *key,
			     const char *value)
{
	struct http_config *config = (struct http_config *)sink;

	if (!strcmp(key, "url") && sink->destination && !url_same_server(sink->destination, value))
		withhold_credentials(config, flag);
	else if (!strcmp(key, "bearer_token_file"))
		config->token.text = NULL;
	else if (!strcmp(key, "headers"))
		pairs_set(&config->header_files, value, NULL);
}
