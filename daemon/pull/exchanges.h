/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The pull endpoint's requests that cannot be answered at once, and the fixed set of threads that
 * work on them. A request is a series of steps, and has no thread while it waits for the next. The
 * listener's thread makes these calls, unless a comment says otherwise.
 */
#pragma once

#include <microhttpd.h>

#include "base/bytes.h"
#include "base/thread.h"
#include "export/history.h"
#include "service/service.h"

/* Each can be held up by something else, and then holds up no other. */
enum pull_worker {
	WORKER_OPEN_PROFILES, /* by the drain thread */
	WORKER_SYMBOLIZE, /* by a helper */
	WORKER_TOTALS, /* by the export thread */
	WORKER_COUNT,
};

struct exchange;

/* It either gives @exchange a status, or calls exchange_then(). */
typedef void exchange_step(struct exchange *exchange);

struct exchange {
	struct exchanges *exchanges;
	struct service *service;
	struct config *config; /* held */
	struct MHD_Connection *connection; /* for the listener's thread alone */
	bool suspended; /* likewise */
	int fd;

	/* What was asked for. These do not change once it is submitted. */
	char *service_name, *host; /* either may be NULL */
	bool is_profile, delta;
	enum profile_type profile_type;
	uint64_t seconds;

	/* What one step leaves to the next. */
	uint64_t ends_at;
	struct open_profile *open_profile;
	struct interval *interval;
	struct history_mark mark;

	/* The answer. */
	unsigned int status;
	const char *type;
	byte_vec body;

	/* Private. */
	exchange_step *step;
	enum pull_worker worker;
	uint64_t due;
	size_t held;
	bool running;
};

struct exchanges {
	int doorbell; /* readable when there may be one to take */

	/* Private. */
	struct monitor monitor;
	VEC(struct exchange *) all;
	struct pull_thread {
		struct exchanges *exchanges;
		pthread_t thread;
	} workers[WORKER_COUNT];
	size_t worker_count, most, held;
	bool closing;
};

/* At most @most wait at a time. The main thread calls this, and exchanges_free() in any case. */
int exchanges_start(struct exchanges *exchanges, size_t most, struct error *error);
void exchanges_free(struct exchanges *exchanges);

/* Cuts every wait short, and returns once all have their answers. */
void exchanges_close(struct exchanges *exchanges);

/* Fails if too many wait, and then @exchange stays the caller's. */
int exchanges_submit(struct exchanges *exchanges, struct exchange *exchange, struct error *error);

/* Gives back one that has its answer, or NULL. */
struct exchange *exchanges_take(struct exchanges *exchanges);

void exchange_free(struct exchange *exchange);

/* The rest are for steps too. @due is by now_ns(), or 0 for at once. */
void exchange_then(struct exchange *exchange, exchange_step *step, enum pull_worker worker,
		   uint64_t due);

/* Whether its client has gone, or the listener is closing. */
bool exchange_is_abandoned(struct exchange *exchange);

/* Notes how much memory it holds from now on. */
void exchange_hold(struct exchange *exchange, size_t size);

/* Fails if all together hold as much as they may. */
int exchanges_check_memory(struct exchanges *exchanges, struct error *error);
