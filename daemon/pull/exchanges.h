/* SPDX-License-Identifier: Apache-2.0 */
/*
 * An exchange is an HTTP request and its reply. One that cannot be answered at once runs as a
 * series of steps on a fixed set of worker threads, and holds no thread between steps. The
 * listener's thread makes these calls, unless a comment says otherwise.
 */
#pragma once

#include "base/bytes.h"
#include "base/thread.h"
#include "export/history.h"
#include "service/service.h"
#include "pull/libmicrohttpd.h"

/* Steps are divided by what they may block on, so that one kind cannot delay another. */
enum pull_worker {
	WORKER_OPEN_PROFILES, /* blocks on the drain thread */
	WORKER_SYMBOLIZE, /* blocks on a helper process */
	WORKER_TOTALS, /* blocks on the export thread */
	WORKER_COUNT,
};

struct exchange;

/* A step either sets @exchange->status, which ends the exchange, or calls exchange_then(). */
typedef void exchange_step(struct exchange *exchange);

struct exchange {
	struct exchanges *exchanges;
	struct service *service;
	struct config *config; /* a reference */
	struct MHD_Connection *connection; /* for the listener's thread alone */
	bool suspended; /* likewise */
	int fd;

	/* The request. These do not change once the exchange is submitted. */
	char *service_name, *host; /* either may be NULL */
	bool is_profile, delta;
	enum profile_type profile_type;
	uint64_t seconds;

	/* What one step leaves to the next. */
	uint64_t ends_at;
	struct open_profile *open_profile;
	struct interval *interval;
	struct history_mark mark;

	/* The reply. */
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
	int doorbell; /* an eventfd, readable when exchanges_take() may have a result */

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

/* Allows @most exchanges at a time. The main thread calls both, the second even after a failure. */
int exchanges_start(struct exchanges *exchanges, size_t most, struct error *error);
void exchanges_free(struct exchanges *exchanges);

/* Cuts every wait short, and returns once every exchange has its reply. */
void exchanges_close(struct exchanges *exchanges);

/* Fails if too many are under way. The caller then still owns @exchange. */
int exchanges_submit(struct exchanges *exchanges, struct exchange *exchange, struct error *error);

/* Removes and returns an exchange that has its reply, or returns NULL. */
struct exchange *exchanges_take(struct exchanges *exchanges);

void exchange_free(struct exchange *exchange);

/* Steps may call the rest too. This schedules @step for the now_ns() time @due, or 0 for now. */
void exchange_then(struct exchange *exchange, exchange_step *step, enum pull_worker worker,
		   uint64_t due);

/* Whether the client has disconnected, or the listener is closing. */
bool exchange_is_abandoned(struct exchange *exchange);

/* Records that @exchange now holds @size bytes of memory. */
void exchange_hold(struct exchange *exchange, size_t size);

/* Fails if the exchanges together have reached their limit of memory. */
int exchanges_check_memory(struct exchanges *exchanges, struct error *error);
