/* SPDX-License-Identifier: Apache-2.0 */
/* Turns a sample's registers and stack copy into frames. Drain thread. */
#pragma once

#include "binary/binaries.h"
#include "unwind/rules.h"

#define MAX_USER_FRAMES 4096

struct frame {
	const struct edition *edition;
	uint64_t offset; /* in the file, within the instruction that ran or called */
};

typedef VEC(struct frame) frame_list;

/* How a walk ended. Every end from END_COPY on leaves the stack without its root. */
enum walk_end {
	END_ROOT,
	END_NO_STACK, /* a kernel thread, or inside exec or exit */
	END_WAITING, /* for walk.awaited; there is no result yet */
	END_COPY,
	END_DEPTH,
	END_NO_FILE,
	END_NO_TABLE,
	END_UNMAPPED,
	END_COUNT,
};

struct walk {
	struct rules *rules;
	const struct space *space;
	const struct sample *sample;
	uint32_t task;
	bool may_wait;

	frame_list *frames; /* appended to, the leaf first */
	const struct binary *awaited;
};

enum walk_end unwind(struct walk *walk);

/* For the ends that cut a stack, words that follow a count. */
extern const char *const walk_end_causes[END_COUNT];
