/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What a kind of sink implements. To add one, define a struct sink_kind in a file of its own, and
 * add its row in kind.c. directory.c is the simplest example, and pyroscope.c the simplest by HTTP.
 *
 * Loading the config makes the sink's settings, sets them by @keys, and calls @finish. Then, for
 * each stored profile, sink.c cuts slices of its samples, has @encode make a request of each, and
 * gives those to @send. By their results it goes on, waits, splits a slice, or gives it up.
 */
#pragma once

#include "base/bytes.h"
#include "sink/batch.h"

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

	/* What @encode fills in. */
	byte_vec body; /* empty if there is nothing worth sending */
	size_t size; /* uncompressed, as servers count it */
	const char *const *headers; /* for HTTP; NULL at the end */
	char *query; /* for HTTP; from malloc(), or NULL */

	struct send_result result; /* SEND_OK unless @send changes it */
};

/* One sink while it is in use. */
struct sink_session {
	const struct sink_config *config;
	const bool *abort; /* atomic; once it is true, @send should return soon */
	void *state; /* the kind's own, and NULL at first */
};

struct sink_kind {
	const char *name; /* the value of `type` in the config */
	bool is_local; /* its destination is a path, and `upload` uses it only if a flag names it */
	bool takes_whole; /* it has no limits, so one request holds all series of a profile */
	bool takes_executable; /* a sample keeps the label that names its executable */
	struct retry_policy retry;

	/* Settings. */
	size_t config_size; /* of a structure that begins with struct sink_config */
	const struct key *keys;
	/* Fills in defaults, and checks the whole. It must see to it that there is a destination.
	 */
	int (*finish)(struct loading *loading, struct sink_config *config);
	/* Optional. Called before @flag sets @key. For a key of pairs, @value is the pair's name.
	 */
	void (*before_flag)(struct sink_config *config, const char *flag, const char *key,
			    const char *value);
	/* Optional. Whether the environment asks for such a sink, where the config has none. */
	bool (*is_in_environment)(void);
	/* Optional. Finds what is wrong on this host, without sending or writing anything. */
	int (*check)(const struct sink_config *config, struct error *error);

	/* Sending. */
	void (*encode)(const struct sink_config *config, struct request *request);
	/* Optional. A request with no profile in it, with which `doctor` tests the server. */
	void (*encode_nothing)(const struct sink_config *config, struct request *request);
	/* Optional. How many requests a slice takes, if each value column needs its own. */
	size_t (*count_columns)(const Pprof__Profile *message);
	/* Sends the requests, side by side if it can, and sets the result of each. */
	void (*send)(struct sink_session *session, struct request *const *requests, size_t count);
	/* Optional. Frees a session's state, which is not NULL. */
	void (*close)(void *state);
};

/* NULL at the end. */
extern const struct sink_kind *const sink_kinds[];

/* The default, where nothing names another. */
extern const struct sink_kind directory_sink;

int sink_kind_parse(const char *text, const struct sink_kind **kind, struct error *error);

/* Returns @list, which then reads like "pyroscope, otlp or dir". */
const char *sink_kinds_list(char list[CHOICES_TEXT_SIZE]);
