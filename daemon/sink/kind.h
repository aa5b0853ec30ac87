/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The interface of a kind of sink. To add one, define a struct sink_kind in a new file, and add its
 * row in kind.c. directory.c is the simplest example, and pyroscope.c the simplest over HTTP.
 *
 * The main thread allocates a sink's settings, sets them by @keys, and calls @finish. Then, on the
 * sink's own thread, sink.c cuts each stored profile into slices, has @encode make a request of
 * each, and passes those to @send. By the results it goes on, waits, splits a slice, or gives up.
 */
#pragma once

#include "base/bytes.h"
#include "sink/slice.h"

enum send_status {
	SEND_OK,
	SEND_UNAVAILABLE, /* nothing is wrong with the request: retry for as long as it takes */
	SEND_MISCONFIGURED, /* likewise, until someone fixes the credentials or the URL */
	SEND_SERVER_ERROR, /* the server failed, perhaps because of the request */
	SEND_THROTTLED, /* such as HTTP 429 */
	SEND_TOO_LARGE,
	SEND_TOO_MANY_LABELS,
	SEND_REFUSED,
	SEND_EXPIRED, /* refused for its timestamp, as the rest of its profile would be */
};

struct send_result {
	enum send_status status;
	uint64_t retry_after_ns; /* or 0 */
	size_t excess_labels; /* with SEND_TOO_MANY_LABELS */
	struct error reason; /* with SEND_OK, empty or a warning */
};

struct request {
	struct slice slice;
	size_t size_limit; /* a request that turns out larger is discarded, and needs no body */

	/* Set by @encode. */
	byte_vec body; /* empty if there is nothing worth sending */
	size_t size; /* uncompressed, as servers count it */
	const char *const *headers; /* for HTTP; NULL at the end */
	char *query; /* for HTTP; from malloc(), or NULL */

	struct send_result result; /* SEND_OK unless @send changes it */
};

/* The state that a sink keeps between calls of @send. */
struct sink_session {
	const struct sink_config *config;
	const bool *abort; /* atomic; once it is true, @send should return soon */
	void *state; /* the kind's own, and NULL at first */
};

struct sink_kind {
	const char *name; /* the value of `type` in the config */
	bool is_local; /* its destination is a path, and `upload` uses it only if a flag names it */
	bool takes_whole; /* it has no size limits, so one request holds a whole profile */
	bool takes_executable; /* a sample keeps the label that names its executable */
	bool refuses_whole; /* its server stores nothing of a request that it refuses */
	size_t series_per_request; /* the default */
	struct retry_policy retry;

	/* Settings. */
	size_t config_size; /* of a structure that begins with struct sink_config */
	const struct key *keys;
	/* Fills in defaults and checks the settings. It must fail if there is no destination. */
	int (*finish)(struct loading *loading, struct sink_config *config);
	/* Optional. Called before @flag sets @key. For a map, @value is the entry's name. */
	void (*before_flag)(struct sink_config *config, const char *flag, const char *key,
			    const char *value);
	/* Optional. Whether the environment asks for such a sink, where the config has none. */
	bool (*is_in_environment)(void);
	/* Optional. Finds what is wrong on this host, without sending or writing anything. */
	int (*check)(const struct sink_config *config, struct error *error);

	/* Sending. */
	void (*encode)(const struct sink_config *config, struct request *request);
	/* Optional. Makes a request with no profile, with which `doctor` tests the server. */
	void (*encode_nothing)(const struct sink_config *config, struct request *request);
	/* Optional. Whether two series may share a request. Without it, any two may. */
	bool (*may_join)(const pair_list *one, const pair_list *other);
	/* Optional. Returns the requests per slice, if each sample type needs its own. */
	size_t (*count_columns)(const Pprof__Profile *tables);
	/* Sends the requests, concurrently if it can, and sets the result of each. */
	void (*send)(struct sink_session *session, struct request *const *requests, size_t count);
	/* Optional. Frees a session's state, which is not NULL. */
	void (*close)(void *state);
};

/* The list ends with NULL. */
extern const struct sink_kind *const sink_kinds[];

/* The kind of the default sink, which a config with no sinks gets. */
extern const struct sink_kind directory_sink;

int sink_kind_parse(const char *text, const struct sink_kind **kind, struct error *error);

/* Returns @list, which then reads like "pyroscope, otlp or dir". */
const char *sink_kinds_list(char list[CHOICES_TEXT_SIZE]);
