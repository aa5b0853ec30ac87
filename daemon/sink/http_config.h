/* SPDX-License-Identifier: Apache-2.0 */
/* The settings of a sink that sends by HTTP: URL, credentials, TLS and proxy. Main thread. */
#pragma once

#include "base/secret.h"
#include "sink/sink_config.h"

#define PUSH_ROUTE "/push.v1.PusherService/Push"
#define INGEST_ROUTE "/ingest"
#define OTLP_HTTP_ROUTE "/v1development/profiles"
#define OTLP_GRPC_ROUTE \
	"/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export"

struct http_config {
	struct sink_config sink;
	struct secret token, password;
	pair_list headers, header_files;
	const char *proxy, *ca_file, *cert_file, *key_file;
	bool skip_verify;
	uint64_t timeout_ns;

	/* These have no key. The kind sets them before it calls http_config_finish(). */
	const char *route; /* added to the URL; may be "" */
	bool grpc;
};

extern const struct key http_keys[];

/* An HTTP kind's @finish calls the first, and the second is its @before_flag. */
int http_config_finish(struct loading *loading, struct sink_config *sink);
void http_config_before_flag(struct sink_config *sink, const char *flag, const char *key,
			     const char *value);
