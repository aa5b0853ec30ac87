/* SPDX-License-Identifier: Apache-2.0 */
/* An OTLP sink's config keys, and the OTEL_* variables that fill in unset ones. Main thread. */
#pragma once

#include "sink/http_config.h"

/* In both enums, 0 means not set, which leaves the choice to the environment. */
enum otlp_protocol {
	PROTOCOL_HTTP = 1,
	PROTOCOL_GRPC,
};

enum otlp_compression {
	COMPRESSION_GZIP = 1,
	COMPRESSION_NONE,
};

struct otlp_config {
	struct http_config http;
	uint64_t protocol, compression;
};

extern const struct key otlp_keys[];

/* For the members finish and is_in_environment of struct sink_kind. */
int otlp_config_finish(struct loading *loading, struct sink_config *sink);
bool otlp_is_in_environment(void);
