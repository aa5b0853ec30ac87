/* SPDX-License-Identifier: Apache-2.0 */
/* Copies chosen samples of a validated pprof message into a profile. One thread at a time. */
#pragma once

#include "base/vec.h"
#include "pprof/profile.h"

struct import {
	struct profile *to;
	const Pprof__Profile *from;

	/* The sample being copied. The caller may change these two before import_add(). */
	VEC(uint64_t) stack;
	VEC(struct profile_label) labels; /* without the time labels */
	struct profile_labels times; /* none, unless import_times() follows import_labels() */

	/* The ids in @to, indexed by those in @from; 0 until first used. A caller may set them. */
	uint64_t *mapping_ids, *location_ids;
	bool without_addresses; /* a caller may set it, so that locations of one line become one */

	/* Private. */
	VEC(struct profile_line) lines;
	uint64_t *function_ids;
	struct import_memo {
		struct interner keys; /* addresses in @from */
		VEC(uint32_t) indexes; /* in @to */
	} stacks, label_lists;
	VEC(uintptr_t) key;
};

void import_init(struct import *import, struct profile *to, const Pprof__Profile *from);
void import_uninit(struct import *import);

/* Copies the sample types, the period and the time. @to must be new. */
void import_header(struct import *import);
void import_comments(struct import *import);

/* Copies every mapping, used or not, in order, which keeps the main executable first. */
void import_mappings(struct import *import);
uint64_t import_mapping(struct import *import, uint64_t id);

void import_labels(struct import *import, const Pprof__Sample *sample);

/* Keeps the sample's time labels, so that it merges only with samples of the same times. */
void import_times(struct import *import, const Pprof__Sample *sample);
void import_stack(struct import *import, const Pprof__Sample *sample);

/* Returns the index of the sample that now holds @values. */
size_t import_add(struct import *import, const int64_t *values);

/* Likewise, but the sample never merges with an equal one. */
void import_append(struct import *import, const int64_t *values);

/* As import_labels(), import_stack() and import_add(), but copies what samples share only once. */
size_t import_sample(struct import *import, const Pprof__Sample *sample, const int64_t *values);

/* Replaces the label @key. A NULL @text removes it. */
void import_set_label(struct import *import, const char *key, const char *text);
