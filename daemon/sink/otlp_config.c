// SPDX-License-Identifier: Apache-2.0
#include "sink/otlp_config.h"

#include <curl/curl.h>
#include <limits.h>
#include <stdio.h>

#define VARIABLE_PREFIX "OTEL_EXPORTER_OTLP_"

static const char *const protocols[] = { "", "http/protobuf", "grpc", NULL };
static const char *const compressions[] = { "", "gzip", "none", NULL };

#define OWNER struct otlp_config
const struct key otlp_keys[] = {
	{ KEY("protocol", protocol, CHOICE), .choices = protocols },
	{ KEY("compression", compression, CHOICE), .choices = compressions },
	{ KEYS_EXTEND(http_keys) },
};
#undef OWNER

struct variable {
	char name[64];
	const char *value; /* NULL if it is unset or empty */
	bool for_profiles;
};

static const char *value_of(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

static struct variable look_up(const char *suffix)
{
	struct variable variable;

	snprintf(variable.name, sizeof(variable.name), VARIABLE_PREFIX "PROFILES_%s", suffix);
	variable.for_profiles = value_of(variable.name);
	if (!variable.for_profiles)
		snprintf(variable.name, sizeof(variable.name), VARIABLE_PREFIX "%s", suffix);
	variable.value = value_of(variable.name);
	return variable;
}

bool otlp_is_in_environment(void)
{
	return look_up("ENDPOINT").value;
}

static int take(struct loading *loading, struct http_config *http, const char *key,
		const char *suffix)
{
	struct variable variable = look_up(suffix);

	return variable.value ? schema_set(loading, schema_find(otlp_keys, key), http,
					   variable.name, variable.value)
			      : 0;
}

/* Parses "name=value,name=value", with values percent-encoded. The sink's own entries win. */
static int take_pairs(struct loading *loading, struct http_config *http, const char *key_name,
		      const char *variable, const char *list)
{
	const struct key *key = schema_find(otlp_keys, key_name);
	const pair_list *own = (void *)((char *)http + key->offset);
	char *rest = arena_text(loading->arena, list ?: ""), *entry;
	struct error cause;
	struct loading inner = { .arena = loading->arena, .error = &cause };
	int result = 0;

	while (!result && (entry = strsep(&rest, ","))) {
		char *name = strsep(&entry, "="), *value;
		int length;

		name += strspn(name, " \t");
		for (size_t end = strlen(name); end && strchr(" \t", name[end - 1]);)
			name[--end] = '\0';
		if (!*name && !entry)
			continue;
		value = entry ? curl_easy_unescape(NULL, entry, 0, &length) : NULL;
		if (!value || strlen(value) != (size_t)length)
			result = fail(&cause, "it takes name=value,name=value");
		else if (!pairs_get(own, name) &&
			 (own != &http->headers || !pairs_get(&http->header_files, name)))
			result = schema_set_pair(&inner, key, http, name, value);
		curl_free(value);
	}
	return result ? fail(loading->error, "%s: %s", variable, cause.text) : 0;
}

static int take_endpoint(struct loading *loading, struct http_config *http)
{
	struct variable endpoint = look_up("ENDPOINT");
	bool grpc = http->grpc;
	const char *url = endpoint.value;

	if (!url)
		url = grpc ? "http://localhost:4317" : "http://localhost:4318";
	else if (grpc && !strstr(url, "://"))
		url = arena_adopt(loading->arena,
				  xasprintf("%s://%s",
					    strcasecmp(look_up("INSECURE").value ?: "", "true")
						    ? "https"
						    : "http",
					    url));
	/* OTEL_EXPORTER_OTLP_PROFILES_ENDPOINT is the whole URL, so no route is added. */
	if (endpoint.for_profiles && !grpc)
		http->route = "";
	return schema_set(loading, schema_find(otlp_keys, "url"), http, endpoint.name, url);
}

/* A host has many services, so the environment's service name is only for samples with none. */
static int take_resource(struct loading *loading, struct http_config *http)
{
	bool own_service = pairs_get(&http->sink.labels, "service.name");

	if (take_pairs(loading, http, "labels", "OTEL_RESOURCE_ATTRIBUTES",
		       value_of("OTEL_RESOURCE_ATTRIBUTES")))
		return -1;
	if (own_service)
		return 0;
	http->sink.fallback_service =
		value_of("OTEL_SERVICE_NAME") ?: pairs_get(&http->sink.labels, "service.name");
	pairs_set(&http->sink.labels, "service.name", NULL);
	return 0;
}

int otlp_config_finish(struct loading *loading, struct sink_config *sink)
{
	struct variable headers = look_up("HEADERS"), timeout = look_up("TIMEOUT");
	struct otlp_config *config = (struct otlp_config *)sink;
	struct http_config *http = &config->http;
	uint64_t ms;

	if (!http->timeout_ns && timeout.value) {
		if (parse_number(timeout.name, timeout.value, (struct range){ 0, INT_MAX }, &ms,
				 loading->error))
			return -1;
		http->timeout_ns = ms * NS_PER_MS;
	}
	if (!config->protocol && take(loading, http, "protocol", "PROTOCOL"))
		return -1;
	http->grpc = config->protocol == PROTOCOL_GRPC;
	http->route = http->grpc ? OTLP_GRPC_ROUTE : OTLP_HTTP_ROUTE;
	/* A gRPC server's own errors come as gRPC statuses, so an HTTP 500 is a proxy's. */
	sink->retry.after_server_error |= http->grpc;
	return (!config->compression && take(loading, http, "compression", "COMPRESSION")) ||
	       (!http->ca_file && take(loading, http, "ca_file", "CERTIFICATE")) ||
	       (!http->cert_file && take(loading, http, "cert_file", "CLIENT_CERTIFICATE")) ||
	       (!http->key_file && take(loading, http, "key_file", "CLIENT_KEY")) ||
	       (!sink->destination && take_endpoint(loading, http)) ||
	       take_pairs(loading, http, "headers", headers.name, headers.value) ||
	       take_resource(loading, http) || http_config_finish(loading, sink);
}
