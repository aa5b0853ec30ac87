/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The live thread, which gives `pyroprof top` a profile of each second. The main thread starts and
 * stops it. While no client waits, it sleeps and has no profile open.
 *
 * A client connects and sends the name of a type. When the second ends it gets a line of JSON, and
 * then an uncompressed pprof profile of that line's `size`, which is 0 if there is none. For the
 * next second it connects again. So a client that stops asks for nothing more.
 */
#pragma once

#include "service/service.h"

#define SOCKET_LIVE "live.sock"

/*
 * The types whose open waits are listed, or whose runtimes are read, before each second ends. The
 * first such second also has what came before it.
 */
#define LIVE_LISTED_TYPES                                                                         \
	(TYPES_SAMPLED & ~(TYPE_BIT(TYPE_CPU) | TYPE_BIT(TYPE_RUNQUEUE) | TYPE_BIT(TYPE_FAULTS) | \
			   TYPE_BIT(TYPE_EXCEPTIONS) | TYPE_BIT(TYPE_ALLOC)))

/* The longest that the end of a second waits for that list. */
#define LIVE_LISTING_MAX_NS (2 * NS_PER_SEC)

struct live;

/* Takes over the listening @socket. Returns NULL if that is -1. */
struct live *live_start(struct service *service, int socket);
void live_stop(struct live *live);

/*
 * When, by now_ns(), a second that begins now is to end: on a second of the wall clock, and later
 * if open waits took long to list, so that listing takes at most a fifth of the time. Any thread.
 */
uint64_t live_due(uint64_t listing_ns);
