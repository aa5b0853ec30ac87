/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Builds a symbolized pprof profile. Entries are interned, so equal ones share an id and equal
 * samples add up. An id is its entry's index plus one. Strings are copied and made valid UTF-8, and
 * NULL counts as "". One thread at a time.
 */
#pragma once

#include "base/bytes.h"
#include "model/labels.h"
#include "model/types.h"
#include "pprof/compact.h"

/* Names that have a special meaning in our profiles. */
#define PROFILE_KERNEL_FILE "[kernel.kallsyms]" /* the mapping of every kernel frame */
#define PROFILE_FRAME_TRUNCATED "[truncated]"
#define PROFILE_NOTE "note: " /* begins a comment that `report` prints as a warning */
#define PROFILE_CLASS_SOURCE                                                 \
	"[class]" /* the source file of a leaf that names what was allocated \
		   */
#define PROFILE_FRAME_LOST "[lost]"
#define PROFILE_FRAME_STALLED "[stalled]"
#define PROFILE_FRAME_UNKNOWN "[unknown]" /* stands for an empty name or an empty stack */

struct profile;

struct profile_mapping {
	const char *file, *build_id;
	uint64_t start, limit, file_offset;
	bool has_lines;
};

struct profile_line {
	const char *name, *system_name, *file;
	int64_t line, start_line;
	uint64_t function_id; /* 0, or what profile_add_function() gave for the other fields */
};

struct profile_label {
	const char *key;
	const char *text; /* or NULL, for a number */
	int64_t number;
	const char *unit;
};

/* A list of labels in one profile. A zeroed one is the empty list. */
struct profile_labels {
	uint32_t index;
};

struct profile *profile_new(void);

/* Returns a profile with @type's sample types. @period is for CPU; other types have 1. */
struct profile *profile_new_of(enum profile_type type, int64_t period);

/* Returns the type that the first sample's labels name, or else TYPE_CPU. */
enum profile_type profile_type_of(const Pprof__Profile *message);
enum profile_type profile_type(struct profile *profile);

bool profile_has_columns(const Pprof__Profile *message, enum profile_type type);

/* Whether @column is a gauge, such as memory in use, which does not add up over time. */
bool profile_is_gauge(const Pprof__Profile *message, size_t column);

void profile_free(struct profile *profile);

/* Add every sample type before the first sample. The last one is the default. */
void profile_add_type(struct profile *profile, const char *type, const char *unit);
void profile_set_default_type(struct profile *profile, const char *type);
void profile_set_period(struct profile *profile, const char *type, const char *unit,
			int64_t period);
void profile_set_time(struct profile *profile, int64_t start_ns, int64_t duration_ns);

/* A comment that is already there is not repeated. */
void profile_add_comment(struct profile *profile, const char *comment);
void profile_add_commentf(struct profile *profile, const char *format, ...) PRINTF_LIKE(2);

uint64_t profile_add_mapping(struct profile *profile, const struct profile_mapping *mapping);
void profile_mark_lines(struct profile *profile, uint64_t mapping_id);

uint64_t profile_add_function(struct profile *profile, const struct profile_line *line);

/*
 * @lines has the innermost inlined function first; with none, the location is named
 * "file+0xoffset". @mapping_id is 0 for none.
 */
uint64_t profile_add_location(struct profile *profile, uint64_t mapping_id, uint64_t address,
			      const struct profile_line *lines, size_t line_count);

/* Interns a list of labels, which any number of this profile's samples may then use. */
struct profile_labels profile_add_labels(struct profile *profile,
					 const struct profile_label *labels, size_t count);

/* @location_ids has the leaf first. @values has one value for each type. */
void profile_add_sample(struct profile *profile, const uint64_t *location_ids, size_t depth,
			const int64_t *values, struct profile_labels labels);

/* Interns a stack, for a caller that adds many samples of it by compact_add_sample(). */
uint32_t profile_add_stack(struct profile *profile, const uint64_t *location_ids, size_t depth);

/* The profile in its own form, and that form's tables. Both are valid until it changes. */
struct compact_profile *profile_compact(struct profile *profile);
const Pprof__Profile *profile_tables(struct profile *profile);

/* Likewise as a whole message, which takes far more memory. Its values may be changed. */
const Pprof__Profile *profile_message(struct profile *profile);

/* Frees what only adding to the profile needs. Nothing may be added afterwards. */
void profile_seal(struct profile *profile);
