/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Unpacks a pprof message as its bytes arrive. Samples with equal stacks or labels share them in
 * memory: unpacked whole, an interval of a large host would take 400 MB. So this cuts the message
 * into its top-level fields, and protobuf-c unpacks each sample by itself. Private to pprof.c.
 */
#pragma once

#include "base/arena.h"
#include "base/bytes.h"
#include "base/table.h"
#include "pprof/pprof.pb-c.h"

#define DECODED_MAX (1024 * MIB) /* two bytes on the wire can take a hundred in memory */

/* An arena that counts what is taken from it. */
struct budget {
	struct arena *arena;
	size_t used;
};

/* To begin, zero it and set @kept.arena, which will hold the message. */
struct decoder {
	struct budget kept;
	bool without_stacks; /* may be set too, to leave out the stacks and all that they refer to
			      */
	bool over_budget;

	/* Private. */
	bool failed;
	byte_vec others; /* the fields that are not samples */
	struct arena scratch;
	size_t scratch_used;
	struct table stacks, labels, label_lists;
	VEC(Pprof__Label *) list;
	VEC(Pprof__Sample *) samples;
};

/* Takes the whole fields at the start of @bytes, and returns their size. */
size_t decoder_feed(struct decoder *decoder, const uint8_t *bytes, size_t size);

/* Frees @decoder's own memory. Returns the message, not yet validated, or NULL. */
Pprof__Profile *decoder_finish(struct decoder *decoder);
